"""`mpirna count`: from many samples' reads or alignments to one matrix of gene counts."""

from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain

from mpirna.commands.checks import check_count, plan_count_resources
from mpirna.commands.count_plan import CountPlan
from mpirna.formats.tables import CountMatrix
from mpirna.inputs.setup import Setup
from mpirna.options.count import CountOptions
from mpirna.results.output_folder import OutputFolder
from mpirna.results.run_files import write_run_files
from mpirna.results.tables import Facts, qc_table, write_star_logs, write_tables
from mpirna.runtime.job import Job
from mpirna.runtime.programs import with_one_retry
from mpirna.stages.align import Importer, SampleAligner
from mpirna.stages.bam import KeptBams
from mpirna.stages.counts import CountGenes
from mpirna.stages.products import Aligned
from mpirna.stages.qc import ContigShares, MappedReads, Strandedness, mito_contigs

TALLIES = (MappedReads, ContigShares)
QC_COLUMNS = (
    "sample status layout input_reads dropped_reads uniquely_mapped multi_mapped unmapped counted_reads genes_detected "
    "mito_share spike_in_share strandedness strandedness_source forward_reads reverse_reads "
    "{aligner}_* {counter}_* picard_* error"
)


def count_samples(plan: CountPlan, importer: Importer, setup: Setup[CountOptions]) -> dict[int, Facts]:
    """The algorithm, from the last checkpoint on. Each chunk is aligned and counted where it is."""
    counting, strandedness = plan.counter.start(), Strandedness(setup)
    aligner, bams = SampleAligner(setup, counting), KeptBams(setup, plan.place_of)
    tallies = [*aligner.tallies, *counting.tallies, *(kind(setup) for kind in TALLIES)]

    def take(batch: Aligned) -> Aligned:
        for tally in tallies:
            tally.add(batch)
        counting.add(batch)
        bams.add(batch)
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
        plan.save(group, decided, counting.gather(), bams.write(group), tallies)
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
    result = job.world.once(job.traced("write matrix", lambda: _write_tables(plan.matrix(), facts, setup, out)))
    job.progress.say(f"{result.reads:,} reads counted in {result.samples:,} samples: {options.out / 'counts.csv'}")
    write_run_files({own.name: {"quality_offset": own.quality_offset} for own in study.samples.values()}, setup, out)
    study.raise_failures(job)
    return result


def _write_tables(
    matrix: CountMatrix, facts: dict[int, Facts], setup: Setup[CountOptions], out: OutputFolder
) -> Counted:
    study, job = setup.study, setup.job
    empty = [number for number in study.samples if not facts[number]["input_reads"]]
    study.warn_about(empty, "no reads, and so a column of zeros", job)
    uncounted = [n for n in study.samples if facts[n]["input_reads"] and not facts[n]["counted_reads"]]
    study.warn_about(uncounted, "no read was counted in any gene", job)
    qc = qc_table(study, facts, QC_COLUMNS.format(aligner=setup.options.aligner, counter=setup.options.counter).split())
    out.clear_stale()
    write_tables(qc, matrix, study, out)
    write_star_logs(qc, study, out)
    return Counted(len(matrix.sample_names), len(matrix.gene_ids), int(matrix.counts.sum()))
