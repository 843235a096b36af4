"""An awkward sample, prepared by the stock tools."""

import pysam

from benchmarks.native_steps import sam_lines
from mpirna.formats.bam import sorted_header, write_bam
from mpirna.formats.genome import write_genome
from mpirna.formats.sites.known_sites import KnownSites, read_known_sites
from tests.genomics.awkward_reads import GROUPS, AwkwardSample
from tests.genomics.sam_records import lines_of, records_of
from tests.pipelines import run_stock


class StockRun:
    def __init__(self, gatk, folder, seed, longest_read, with_mate_cigars=True):
        self.gatk, self.folder, self.longest_read = gatk, folder, longest_read
        sample = AwkwardSample(seed, longest_read)
        (folder / "given.fa").write_text(sample.fasta())
        (folder / "known.vcf").write_text(sample.vcf())
        self.genome = write_genome(folder / "given.fa", folder / "genome.fa")
        templates = sample.templates(molecules=2000)
        if not with_mate_cigars:
            templates = [[line.partition("\tMC:Z:")[0] for line in lines] for lines in templates]
        self.records = records_of(templates, self.genome, folder)
        vcf = pysam.tabix_index(str(folder / "known.vcf"), preset="vcf", keep_original=True)
        read_known_sites([folder / "known.vcf"], self.genome, folder / "known")
        self.known = KnownSites.open(folder / "known")
        write_bam(folder / "sorted.bam", sorted_header(self.genome, GROUPS), [self.records.in_star_order()])
        self.run("MarkDuplicates -I sorted.bam -O marked.bam -M duplicates.txt --VALIDATION_STRINGENCY SILENT")
        self.run("SplitNCigarReads -R genome.fa -I marked.bam -O split.bam")
        self.report = self.count_errors(vcf, "recal.table")
        self.run("ApplyBQSR -I split.bam --bqsr-recal-file recal.table -O recalibrated.bam")

    def run(self, command):
        run_stock(self.gatk, "--java-options", "-Xmx2g -XX:+UseSerialGC", *command.split(), cwd=self.folder)

    def count_errors(self, known_sites, table):
        self.run(
            f"BaseRecalibrator -R genome.fa -I split.bam --known-sites {known_sites} -O {table} "
            f"--maximum-cycle-value {max(500, self.longest_read)}"
        )
        return (self.folder / table).read_text()

    def stock_lines(self, bam):
        return sorted(sam_lines(self.folder / bam))

    def lines(self, records, with_spliced=True):
        return lines_of(records, self.genome, self.folder, with_spliced)
