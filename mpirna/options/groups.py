"""The options of `call` and `count` by task, as the help and params.toml list them."""

from typing import Any

from mpirna.options.values import Option, options_of, takes_arguments

_PROGRAMS = "Programs"
_ARGUMENTS = "More arguments for the tools"
_GROUPS = {
    "The usual options": "reads samples genome gtf index known_sites out params",
    "Other inputs": "bam sample extra_fasta mito_contigs strandedness quality_offset",
    "Starting and going on": "dry_run keep_going force unset",
    "Counts": "gene_counts exon_counts counter keep_bam rna_metrics sites",
    "Droplets": (
        "chemistry whitelist barcode_layout introns no_introns expect_cells force_cells velocity multimappers features"
    ),
    "Calling": (
        "joint gvcf intervals exclude dbsnp ploidy min_confidence caller germline_resource panel_of_normals "
        "keep_recalibrated region_step stop_after"
    ),
    "Filters": "filters flag_editing editing_sites min_depth min_gq max_fs min_qd cluster_size cluster_window",
    "Consequences, alleles and identity": "annotate mito_code ase identity genotypes",
    "Transcripts, junctions, tracks and fusions": (
        "transcripts bootstraps fragment_length length_correction junction_counts bigwig bigwig_strands bigwig_cpm "
        "chimeras chimeras_in_bam"
    ),
    "Trimming and UMIs": "trim keep_poly_a preprocess umi_pattern umi_pattern2 umi_in_name umi_tag no_umis",
    "Alignment": "aligner max_intron junctions index_as_is index_cache",
    "Speed or stock tools": "calling prepare pairhmm insertion",
    "Memory, disks and nodes": "scratch memory work_dir threads_per_rank team_nodes chunk_reads",
}
"""The names of each group's options, with the common ones first. A command has only some of them."""


def in_groups(options_class: type[Any]) -> dict[str, list[Option]]:
    """Return a command's options by the titles of their groups.

    Those that are not listed name a tool or its arguments, since plug-ins bring such options too.
    """
    options = options_of(options_class)
    groups = {
        title: [options.pop(name) for name in names.split() if name in options] for title, names in _GROUPS.items()
    }
    groups[_PROGRAMS] = [option for option in options.values() if not takes_arguments(option)]
    groups[_ARGUMENTS] = [option for option in options.values() if takes_arguments(option)]
    return {title: group for title, group in groups.items() if group}
