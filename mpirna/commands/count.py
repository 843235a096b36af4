"""`mpirna count`: from many samples' reads or alignments to one matrix of gene counts."""

from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain

from mpirna.commands.checks import check_count, plan_count_resources
from mpirna.commands.count_plan import CountPlan
from mpirna.genomics.library import figures as library
from mpirna.genomics.organelles import mito_contigs
from mpirna.inputs.setup import Setup
from mpirna.options.count import CountOptions
from mpirna.results.library_files import write_library_files
from mpirna.results.output_folder import OutputFolder
from mpirna.results.problems import with_problems
from mpirna.results.run_files import write_run_files
from mpirna.results.tables import Facts, qc_table, write_star_logs, write_tables
from mpirna.runtime.job import Job
from mpirna.runtime.programs import with_one_retry
from mpirna.stages.align import Importer, SampleAligner
from mpirna.stages.alleles import SiteCounting
from mpirna.stages.bam import KeptBams
from mpirna.stages.counts import CountGenes
from mpirna.stages.library import Libraries
from mpirna.stages.products import Aligned
from mpirna.stages.qc import ContigShares, MappedReads, Strandedness

TALLIES = (MappedReads, ContigShares)
QC_COLUMNS = (
    "sample status layout input_reads dropped_reads uniquely_mapped multi_mapped unmapped counted_reads genes_detected "
    "mito_share spike_in_share strandedness strandedness_source forward_reads reverse_reads "
    "duplicate_reads duplicate_share cells molecules valid_barcode_share saturation reads_in_cells_share median_* "
    "{aligner}_* {counter}_* picard_* error "
    f"{library.COLUMNS} problems"
)


def count_samples(plan: CountPlan, importer: Importer, setup: Setup[CountOptions]) -> dict[int, Facts]:
    """The algorithm, from the last checkpoint on. Each chunk is aligned and counted where it is."""
    bams, strandedness = KeptBams(setup, plan.place_of), Strandedness(setup)
    alleles = SiteCounting(plan.sites.snps, plan.allele_checkpoints(), setup)

    def keep(batch: Aligned) -> None:
        bams.add(batch)
        alleles.add(batch)

    counting = plan.counter.start(keep, plan.place_of)
    aligner = SampleAligner(setup, counting)
    libraries = Libraries(setup, aligner.sums)
    tallies = [*aligner.tallies, *counting.tallies, *(kind(setup) for kind in TALLIES)]

    def take(batch: Aligned) -> Aligned:
        for tally in tallies:
            tally.add(batch)
        libraries.add(batch)
        counting.add(batch)
        return batch

    # Counting needs the strandedness, which all samples' first reads decide together.
    fresh = plan.unfinished(strandedness.evidence)
    for batch in chain(map(take, aligner.first_reads(fresh)), importer.glimpses(fresh)):
        strandedness.add(batch)
    decided = strandedness.decide()
    counting.decide({number: own.decision.strandedness for number, own in enumerate(decided)})
    recounted = plan.counted_otherwise(decided)
    for batch in aligner.first_reads(recounted):
        take(batch)

    # The rest, in groups of samples that each end in a checkpoint.
    for group in plan.in_groups([*fresh, *recounted]):
        for batch in aligner.other_reads(group):
            take(batch)
        for batch in importer.reads(group):
            take(batch)
            counting.between_chunks()
        plan.save(group, decided, counting.finish(group), bams.write(group), tallies, libraries.finish(group))
        alleles.save(group)
    for number in plan.lacking_alleles():
        alleles.read_back(number)
    decisions = {number: decided[number].decision for number in setup.study.samples}
    setup.study.fail_all({n: decision.contradiction for n, decision in decisions.items() if decision.contradiction})
    return plan.facts(decided, tallies)


@dataclass(frozen=True)
class Counted:
    samples: int
    genes: int
    reads: int


def run_count(options: CountOptions, job: Job) -> Counted:
    out = OutputFolder(options, "count", CountGenes.outputs, job)
    setup = check_count(options, out, job)
    importer, study = Importer(setup, is_counted=True), setup.study
    mito_contigs(setup.genome.names, options.mito_contigs)  # A wrong name is refused before any work.
    plan = CountPlan(setup, out)
    plan_count_resources(setup)
    plan.tell()
    if options.dry_run:
        study.raise_failures(job, "The others would be done.")
        return Counted(0, 0, 0)
    with setup.index if setup.has_fastq else nullcontext():
        facts = with_one_retry(lambda is_first: count_samples(plan, importer, setup), job)
    result = job.world.once(job.traced("write matrix", lambda: _write_tables(plan, facts, setup, out)))
    samples = {
        own.name: {"quality_offset": own.quality_offset} | _ranks_of(facts[n]) for n, own in study.samples.items()
    }
    write_run_files(samples, setup, out)
    study.raise_failures(job)
    return result


def _ranks_of(facts: Facts) -> dict[str, object]:
    return {"barcode_ranks": facts["barcode_ranks"]} if "barcode_ranks" in facts else {}


def _write_tables(plan: CountPlan, facts: dict[int, Facts], setup: Setup[CountOptions], out: OutputFolder) -> Counted:
    study, job, matrix = setup.study, setup.job, plan.matrix()
    empty = [number for number in study.samples if not facts[number]["input_reads"]]
    study.warn_about(empty, f"no reads, and so {'no cells' if setup.options.layout else 'a column of zeros'}", job)
    uncounted = [n for n in study.samples if facts[n]["input_reads"] and not facts[n]["counted_reads"]]
    study.warn_about(uncounted, "no read was counted in any gene", job)
    facts = with_problems(facts, study, job, is_droplets=bool(setup.options.layout))
    qc = qc_table(study, facts, QC_COLUMNS.format(aligner=setup.options.aligner, counter=setup.options.counter).split())
    plan.begin_tables()
    if setup.options.sites and not setup.options.layout:
        plan.sites.write_plate(list(plan.allele_checkpoints().values()), out)
    write_library_files(facts, None if setup.options.layout else matrix, None, study, out)
    write_tables(qc, None if setup.options.layout else matrix, study, out)
    write_star_logs(qc, study, out)
    result = Counted(len(matrix.sample_names), len(matrix.gene_ids), int(matrix.counts.sum()))
    if setup.options.layout:
        _write_cells(facts, setup, out)
    else:
        job.progress.say(
            f"{result.reads:,} reads counted in {result.samples:,} samples: {setup.options.out / 'counts.csv'}"
        )
    return result


def _write_cells(facts: dict[int, Facts], setup: Setup[CountOptions], out: OutputFolder) -> None:
    from mpirna.results.cell_tables import write_cell_tables  # With SciPy.

    study, options, job = setup.study, setup.options, setup.job
    invalid = [n for n in study.samples if facts[n]["input_reads"] and (facts[n]["valid_barcode_share"] or 0) < 0.5]
    study.warn_about(invalid, "under half of the reads have a valid barcode and UMI", job)
    write_cell_tables(facts, mito_contigs(setup.genome.names, options.mito_contigs), study, setup.genome, out)
    cells = sum(facts[number]["cells"] for number in study.samples)
    job.progress.say(f"{cells:,} cells in {len(study.samples):,} sample(s): {options.out / 'counts.h5ad'}")
