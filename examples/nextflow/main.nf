// nextflow run main.nf --command count --reads 'fastq/*.fastq.gz' --genome genome.fa.gz --gtf genes.gtf.gz
include { MPIRNA } from './mpirna.nf'

workflow {
    def reads = channel.fromPath(params.reads, checkIfExists: true).collect(sort: true)
    MPIRNA(params.command, reads, file(params.genome, checkIfExists: true), file(params.gtf, checkIfExists: true))
}
