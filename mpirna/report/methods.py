"""A paragraph for a paper's methods, from what a run recorded."""

import shlex
from collections.abc import Iterator
from pathlib import PurePath

from mpirna.formats.state.run_record import Run

_MINIMUMS = {"min_depth": "DP", "min_gq": "GQ"}
_TOOLS = {"star": "STAR", "hisat2": "hisat2", "featurecounts": "featureCounts", "htseq": "htseq-count"}


def methods_text(run: Run) -> str:
    options = run["options"]
    sentences = [*_inputs(run), *(_calling(run) if run["command"] == "call" else _counting(run))]
    extras = [
        f"--{name.replace('_', '-')} {shlex.join(words)}" for name, words in options.items() if _is_extra(name, words)
    ]
    if extras:
        sentences.append(f"The tools also got these arguments: {'; '.join(extras)}.")
    return " ".join(sentences)


def _is_extra(name: str, words: object) -> bool:
    return name.endswith("_args") and bool(words)


def _inputs(run: Run) -> Iterator[str]:
    options = run["options"]
    files = _names(options["genome"], *options.get("extra_fasta") or [])
    annotation = f" and the annotation {_names(options['gtf'])}" if options["gtf"] else ""
    yield f"RNA-seq data were processed with mpirna {run['mpirna']}, using the genome {files}{annotation}."
    if given := _gvcfs(run):
        yield f"{given:,} of the {len(run['samples']):,} samples were given as gVCF files."
    if _has_only_gvcfs(run):
        return
    has_found_umis = any("umis" in sample for sample in run["samples"].values())
    if has_found_umis or any(options.get(name) for name in ("umi_pattern", "umi_pattern2", "umi_in_name", "umi_tag")):
        yield "Duplicates were told by position and UMI, with mpirna's implementation of UMI-tools' directional rule."
    if "fastp" in run["tools"]:
        keeps_poly_g = {"-G", "--disable_trim_poly_g"} & set(options["fastp_args"])
        tails = "poly-G" if options.get("keep_poly_a", True) else "poly-A, poly-G"
        tails = "Adaptors" if keeps_poly_g else f"Adaptors, {tails}"
        yield f"{tails} and low-quality tails were trimmed with {_tool(run, 'fastp')}."
    if options.get("preprocess"):
        yield f"Reads were pre-processed with {_names(options['preprocess'])}."
    if not run["index"]:
        yield f"{'The others' if given else 'They'} were given as alignments."
        return
    how = f", with introns of up to {options['max_intron']:,} bases" if options.get("max_intron") else ""
    if run["command"] == "call":
        whose = "all samples' junctions" if options.get("junctions") == "pooled" else "each sample's own junctions"
        how = f" in two passes, the second with {whose}{how}"
    yield f"FASTQ reads were aligned with {_tool(run, options.get('aligner', 'star'))}{how}."


def _gvcfs(run: Run) -> int:
    return sum("gvcf" in own for own in run["samples"].values())


def _has_only_gvcfs(run: Run) -> bool:
    return 0 < _gvcfs(run) == len(run["samples"])


def _calling(run: Run) -> Iterator[str]:
    options, gatk = run["options"], _tool(run, "GATK")
    if _has_only_gvcfs(run):
        yield f"They were genotyped together with CombineGVCFs and GenotypeGVCFs of {gatk}."
        yield from _filtering(run)
        return
    steps = {"MarkDuplicates": "duplicates were marked"}
    if not options["stop_after"]:
        steps["SplitNCigarReads"] = "reads were split at introns"
        if known := options["known_sites"]:
            steps["BaseRecalibrator, ApplyBQSR"] = f"base qualities were recalibrated against {_names(*known)}"
    by = f"with {gatk}" if options["prepare"] == "gatk" else "with mpirna's implementation of GATK's rules"
    yield f"Then {_listed(list(steps.values()))}, {by} ({', '.join(steps)})."
    if options["gene_counts"] or options["exon_counts"]:
        levels = [level for level in ("gene", "exon") if options[f"{level}_counts"]]
        yield f"Fragments were counted per {_listed(levels)} with {_tool(run, 'featurecounts')}."
    if options["stop_after"]:
        return
    where = f" within {_names(options['intervals'])}" if options["intervals"] else ""
    where += f" outside {_names(options['exclude'])}" if options["exclude"] else ""
    if options["region_step"]:
        yield f"Each region's reads then went through {_names(options['region_step'])}."
    yield (
        f"Variants were called{where} with the HaplotypeCaller of {gatk}, without soft-clipped bases, "
        f"at a ploidy of {options['ploidy']} and a confidence of at least {options['min_confidence']:g}"
        f"{_shortcuts(run)}."
    )
    if "mpirna" in _makers_of_pairhmms(run):
        yield "It scored reads with mpirna's implementation of its PairHMM."
    if options["gvcf"]:
        together = ", and together after CombineGVCFs" if options["joint"] else ""
        yield f"The samples' gVCFs were genotyped with GenotypeGVCFs one by one{together}."
    yield from _filtering(run)


def _makers_of_pairhmms(run: Run) -> set[str]:
    calls = (sample.get("calls") or {} for sample in run["samples"].values())
    return {name.partition(" ")[0] for facts in calls for name in facts.get("pair_hmm", [])}


def _shortcuts(run: Run) -> str:
    if run["options"]["calling"] != "fast":
        return ""
    # A report can be made anew of a run from before --pairhmm, and those runs thinned their reads.
    thinning = "" if "pairhmm" in run["options"] else " and at a depth thinned to about 200"
    return f", around candidate sites{thinning}"


def _filtering(run: Run) -> Iterator[str]:
    options = run["options"]
    marked = [f"FS > {options['max_fs']:g}", f"QD < {options['min_qd']:g}"]
    if options["cluster_window"]:
        marked.append(f"{options['cluster_size']} SNPs in {options['cluster_window']} bases")
    yield f"VariantFiltration marked calls with {_listed(marked, 'or')}."
    if options["editing_sites"]:
        yield f"Calls at the sites of RNA editing in {_names(options['editing_sites'])} were marked too."
    if options.get("flag_editing"):
        yield "So were unknown A>G changes on the transcribed strand, unless they were alone and evenly balanced."
    if weak := [f"{field} < {options[name]}" for name, field in _MINIMUMS.items() if options.get(name)]:
        yield f"Genotypes with {_listed(weak, 'or')} were filtered."
    if options.get("annotate"):
        yield f"Consequences were predicted with csq of {_tool(run, 'bcftools')}."
    if options.get("ase"):
        sites = (
            f"of {_names(options['genotypes'])}, with STAR's WASP filter"
            if options["genotypes"]
            else "that were called"
        )
        yield f"Allelic imbalance was tested with a beta-binomial model at the heterozygous SNPs {sites}."
    if options.get("identity"):
        yield "Identity and contamination were estimated from the alleles at the called SNPs."


def _counting(run: Run) -> Iterator[str]:
    options = run["options"]
    if options.get("sites"):
        yield f"Alleles were counted per cell at the SNPs of {_names(options['sites'])}."
    if any("barcode_ranks" in own for own in run["samples"].values()):
        kit, where = options["barcode_layout"] or options["chemistry"], "whole genes" if options["introns"] else "exons"
        if run["index"]:
            yield (
                f"Reads of {kit} libraries were assigned to {where}. Barcodes were corrected and UMIs collapsed "
                "with mpirna's implementation of STARsolo's rules for matching Cell Ranger."
            )
        yield f"Molecules were counted per barcode, and cells called with EmptyDrops_CR of {_tool(run, 'star')}."
        return
    given = options["strandedness"] not in (None, "auto")
    strands = (
        f"as {options['strandedness']}" if given else "with the strandedness of the sample sheet, or else as inferred"
    )
    yield f"Reads or pairs were counted per gene with {_tool(run, options['counter'])}, {strands}."


def _tool(run: Run, name: str) -> str:
    program = _TOOLS.get(name, name)
    # A plug-in's name need not be its program's.
    found = next((known for known in run["tools"] if known.lower().startswith(program.lower())), program)
    return f"{found} {run['tools'].get(found, '')}".strip()


def _names(*paths: str) -> str:
    return _listed([PurePath(path).name for path in paths])


def _listed(items: list[str], word: str = "and") -> str:
    return f" {word} ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
