// mpirna's call or count on a folder of FASTQ files, as one MPI step with a rank for each of the task's CPUs.
//
// mpirna spreads the samples over its ranks itself, so give it all of them at once. Further options go into ext.args,
// and another launcher, such as 'srun --mpi=pmix', into ext.launcher.
process MPIRNA {
    tag "${command}"

    input:
    val command
    path reads, stageAs: 'reads/*'
    path genome
    path gtf

    output:
    path 'out/report.html', emit: report
    path 'out/{run.json,params.toml}', emit: record
    path 'out/*.{csv,tsv,h5ad}', emit: tables
    path 'out/cohort.vcf.gz*', emit: cohort, optional: true
    path 'out/multiqc', emit: multiqc, optional: true
    path 'out/samples/*', emit: samples, optional: true

    script:
    assert command in ['call', 'count']
    def launcher = task.ext.launcher ?: 'mpirun'
    def args = task.ext.args ?: ''
    def memory = task.memory ? "--memory ${task.memory.toMega()}M" : ''
    """
    ${launcher} -n ${task.cpus} mpirna ${command} \\
        --genome ${genome} --gtf ${gtf} --reads reads ${memory} ${args} --out out
    """
}
