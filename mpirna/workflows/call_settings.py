"""Which options and files each stage of `call` depends on."""

from collections.abc import Mapping
from pathlib import Path

from mpirna.formats.markers import Settings
from mpirna.formats.star_index import StarIndex
from mpirna.workflows import stages
from mpirna.workflows.call_checkpoints import Checkpoints
from mpirna.workflows.call_options import CallOptions
from mpirna.workflows.limits import Limits
from mpirna.workflows.settings import flag_settings, index_settings
from mpirna.workflows.study import Study


def checkpoints_of(
    options: CallOptions, study: Study, index: StarIndex | None, versions: Mapping[str, str], limits: Limits, out: Path
) -> Checkpoints:
    def flags(names: str) -> Settings:
        return flag_settings(options, names)

    def version(tool: str, matters: bool = True) -> Settings:
        return {f"{tool}'s version": versions.get(tool)} if matters else {}

    by_gatk = options.prepare == "gatk"
    settings = {
        stages.FIRST_PASS: flags("preprocess star_args max_intron")
        | version("STAR")
        | index_settings(options.index, index.folder if index else None),
        stages.ALIGNMENT: flags("junctions"),
        stages.DUPLICATES: flags("prepare markduplicates_args") | version("GATK", by_gatk),
    }
    if options.counts:
        settings[stages.COUNTING] = flags("gtf gene_counts exon_counts featurecounts_args") | version("featureCounts")
    if not options.stop_after:
        settings[stages.RECALIBRATION] = flags("known_sites splitncigarreads_args baserecalibrator_args applybqsr_args")
        settings[stages.RECALIBRATION]["the regions' size"] = by_gatk and (limits.region_records, limits.region_stretch)
        settings[stages.CALLING] = (
            flags("calling gvcf intervals exclude dbsnp region_step ploidy min_confidence")
            | flags("haplotypecaller_args genotypegvcfs_args")
            | version("GATK")
            | {"the shards' size": (limits.shard_cost, limits.fewest_shard_bins)}
        )
        settings[stages.FILTERING] = flags(
            "editing_sites max_fs min_qd cluster_size cluster_window variantfiltration_args"
        )
    if options.keep_recalibrated:
        settings[stages.RECALIBRATED_BAM] = {}
    of_fastq = {number for number, sample in study.samples.items() if sample.lanes}
    of_sample: dict[int, dict[str, Settings]] = {
        number: {stages.COUNTING: {"the strandedness": options.strandedness or entry.strandedness}}
        for number, entry in enumerate(study.entries)
    }
    return Checkpoints(
        out, settings, flags("genome extra_fasta"), of_fastq, of_sample, options.force and options.dry_run
    )
