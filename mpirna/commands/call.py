"""`mpirna call`: from samples' reads or alignments to their filtered calls."""

from collections.abc import Mapping

from mpirna.commands.call_plan import CallPlan
from mpirna.commands.checks import check_call
from mpirna.commands.cohort import run_overlapping
from mpirna.genomics.calling.calls import Calls
from mpirna.genomics.library import figures as library
from mpirna.inputs.sample import Sample
from mpirna.options.call import CallOptions
from mpirna.results.library_files import write_library_files
from mpirna.results.names import IDENTITY_TABLE
from mpirna.results.output_folder import OutputFolder
from mpirna.results.problems import with_problems
from mpirna.results.run_files import write_run_files
from mpirna.results.tables import Facts, qc_table, write_exon_table, write_tables, write_variant_table
from mpirna.runner.stage import SampleStage
from mpirna.runner.steps import Steps
from mpirna.runtime.job import Job
from mpirna.stages.align import FirstPass, InsertJunctions, PoolJunctions, ReadAlignments, SecondPass
from mpirna.stages.alleles import AlleleExpression, CompareSamples
from mpirna.stages.bam import WriteBam, WriteRecalibrated
from mpirna.stages.counts import EXONS, GENES, CountFragments
from mpirna.stages.library import LibraryQc
from mpirna.stages.prepare import MarkDuplicates, Recalibrate, SplitReads
from mpirna.stages.variants import CallShards, FilterCohort, Gather, GenotypeJointly


def call_sample(sample: Sample, options: CallOptions, run: Steps) -> None:
    """The algorithm, as a list: the runner later runs what is not finished of it, and lets samples overlap."""
    if sample.gvcf:
        return
    if sample.lanes:
        junctions = run(FirstPass)
        index = run(PoolJunctions if options.junctions == "pooled" else InsertJunctions, junctions)
        alignments = run(SecondPass, junctions, index)
    else:
        alignments = run(ReadAlignments)
    marked = run(MarkDuplicates, alignments)
    bam = run(WriteBam, marked)
    run.can_read_back(alignments, bam)
    run(LibraryQc, marked)
    if options.counts:
        run(CountFragments, marked)
    if options.stop_after:
        return
    pieces = run(SplitReads, marked)
    recalibrator = run(Recalibrate, pieces)
    if options.keep_recalibrated:
        run(WriteRecalibrated, pieces, recalibrator)
    shards = run(CallShards, pieces, recalibrator)
    calls = run(Gather, shards)
    if options.ase:
        run(AlleleExpression, bam, calls)


def call_cohort(options: CallOptions, run: Steps) -> None:
    """What follows once all samples are called."""
    if options.joint:
        run(FilterCohort, run(GenotypeJointly))
    if options.identity:
        run(CompareSamples)


QC_COLUMNS = (
    *("sample", "status", "layout", "input_reads", "dropped_reads", "uniquely_mapped", "multi_mapped", "unmapped"),
    *("duplicate_share", "junctions", "novel_junctions", "calls", "passing_calls", "snps", "indels", "ti_tv"),
    *("counted_reads", "genes_detected", "strandedness", "strandedness_source", "featurecounts_*", "error"),
    *library.COLUMNS.split(),
    *("ase_*", "contamination", "genotypes_verdict", "problems"),
)
"""Of the facts that stages save with their checkpoints."""


def run_call(options: CallOptions, job: Job) -> Calls:
    """Returns the totals over all samples."""
    suffixes = dict.fromkeys(suffix for kind in SampleStage.kinds() for suffix in kind.outputs)
    out = OutputFolder(options, "call", list(suffixes), job)
    setup = check_call(options, out, job)
    plan = CallPlan(call_sample, call_cohort, setup, out)
    plan.tell()
    if options.dry_run:
        setup.study.raise_failures(job, "The others would be done.")
        return Calls()
    run_overlapping(plan)
    plan.run_cohort()
    facts = job.world.once(job.traced("write tables", lambda: _write_tables(plan, out)))
    calls = {number: Calls.from_facts(own) for number, own in facts.items()}
    samples = {
        setup.study.entries[number].name: {
            name: own[name] for name in ("quality_offset", "dropped_reads") if name in own
        }
        | ({"gvcf": gvcf} if (gvcf := setup.study.samples[number].gvcf) else {"calls": vars(calls[number])})
        for number, own in facts.items()
    }
    write_run_files(samples, setup, out)
    setup.study.raise_failures(job)
    return sum(calls.values(), Calls())


def _write_tables(plan: CallPlan, out: OutputFolder) -> Mapping[int, Facts]:
    """From the checkpoints alone, so that it does not matter which run finished a sample."""
    setup, study = plan.setup, plan.setup.study
    facts = {number: plan.facts_of(number) for number in study.samples}
    for number, own in facts.items():
        if doubt := own.get("strandedness_doubt"):
            study.warn_about([number], doubt, setup.job)
    genes = identities = None
    plan.begin_tables()
    if setup.options.identity and study.samples:
        identities = plan.stages[CompareSamples].results(plan.cohort(), plan.cohort_checkpoint(CompareSamples))
        facts |= {number: {**facts[number], **own} for number, own in identities.facts().items()}
        identities.write(out.staged(IDENTITY_TABLE))
        out.publish(IDENTITY_TABLE)
    if setup.options.annotate and Gather in plan.stages.made:
        write_variant_table(plan.checkpoints_of(Gather).values(), out)
    if CountFragments in plan.stages.made:
        counter, checkpoints = plan.stages[CountFragments], plan.checkpoints_of(CountFragments)
        genes = counter.gene_matrix(checkpoints) if GENES in counter.ids else None
        if EXONS in counter.ids:
            write_exon_table(counter.ids[EXONS], counter.columns(EXONS, checkpoints), study, out)
    facts = with_problems(facts, study, setup.job)
    write_library_files(facts, genes, identities, study, out)
    write_tables(qc_table(study, facts, QC_COLUMNS), genes, study, out)
    return facts
