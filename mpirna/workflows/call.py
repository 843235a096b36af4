"""`mpirna call`: from a sample's reads to its filtered calls."""

from functools import partial

from mpirna.workflows.calling import Calls
from mpirna.workflows.check import Pipeline, check_pipeline, check_sample, input_files
from mpirna.workflows.job import Job
from mpirna.workflows.options import CallOptions
from mpirna.workflows.output_folder import OutputFolder, describe_file
from mpirna.workflows.prepare import Unprepared
from mpirna.workflows.prepare_gatk import prepare_with_gatk
from mpirna.workflows.prepare_native import prepare_natively
from mpirna.workflows.sample import Sample
from mpirna.workflows.sorted_bam import write_bam_parts
from mpirna.workflows.warm_up import WarmUp


def call_variants(sample: Sample, pipeline: Pipeline, engine: str, job: Job) -> Calls:
    aligner, caller, genome = pipeline.aligner, pipeline.caller, pipeline.aligner.genome
    reads = aligner.find_junctions(sample)
    with aligner.index_with_junctions(sample, meanwhile=WarmUp(caller.gatk, aligner.index, job.rank_scratch)) as index:
        alignments = aligner.align(sample, reads, index, caller.selection)
    shards = caller.plan(sample, alignments.survey)
    to_shards = partial(caller.send_to_shards, shards)
    unprepared = Unprepared(alignments, sample.groups, genome, pipeline.known_sites(), to_shards)
    prepared = (
        prepare_natively(unprepared, job) if engine == "native" else prepare_with_gatk(unprepared, caller.gatk, job)
    )
    if report := prepared.report:
        job.world.once(lambda: sample.output("recal.table").write_text(report))
    finish_bam = write_bam_parts(sample, alignments, prepared.duplicates, genome, job)
    return caller.gather(sample, caller.call(sample, shards, prepared, first_task=finish_bam))


def run_call(options: CallOptions, job: Job) -> Calls:
    out = OutputFolder(options.out, "call", job)
    out.plan(_stage_shares(options))
    sample = check_sample(options, out.staging, job)
    pipeline = check_pipeline(options, job)
    calls = call_variants(sample, pipeline, options.prepare, job)
    folder = out.path / "samples" / sample.name
    job.world.once(lambda: sample.publish(folder))
    job.progress.say(f"{calls.count:,} calls, of which {calls.passing:,} pass: {folder / sample.name}.vcf.gz")
    facts = {"quality_offset": sample.lanes[0].quality_offset, "calls": vars(calls)}
    facts["dropped_reads"] = sum(job.world.allgather(pipeline.aligner.intake.dropped))
    out.write_run_files(
        {
            "tools": pipeline.versions,
            "options": vars(options),
            "inputs": [describe_file(path) for path in input_files(options)],
            "index": pipeline.aligner.index.folder,
            "samples": {sample.name: facts},
        }
    )
    return calls


def _stage_shares(options: CallOptions) -> dict[str, float]:
    """Roughly their CPU seconds per million pairs, for the estimate of time left."""
    return {
        "pass 1": 65,
        "insert junctions": 10,
        "pass 2": 75,
        "prepare": 10 if options.prepare == "native" else 150,
        "sort BAM": 5,
        "call": 70 if options.calling == "fast" else 250,
        "filter": 2,
    }
