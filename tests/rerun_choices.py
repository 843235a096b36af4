"""For each option of `call` and `count`, a command line in which it is set, on small inputs."""

import gzip
import random
import shutil

import pysam
from xopen import xopen

from mpirna.formats.genome import Genome
from mpirna.simulation.droplets import Droplets, simulate_droplets
from tests.pipelines import part, script
from tests.studies import PATH, write_sheet

OTHER_INPUTS = ("--samples", "--reads", "--bam", "--genome")
"""A choice with one of these stands alone."""
NOT_IN_A_SEQUENCE = {"--out": "it is the one folder", "--work-dir": "it is for S3, whose reruns test_s3.py has"}


def common_choices(toy, folder):
    """A choice has each flag's values. None takes a flag of the plain command away."""
    rng = random.Random(0)
    reads = part(toy.reads, folder, "other", 4000, 4500)
    named = [folder / f"named_{mate}.fq" for mate in (0, 1)]
    umis = ["".join(rng.choices("ACGT", k=8)) for _ in range(500)]
    for source, target in zip(reads, named, strict=True):
        lines = source.read_text().split("\n")
        lines[:-1:4] = [f"@r{number}x_{umi}" for number, umi in enumerate(umis)]
        target.write_text("\n".join(lines))
    with_umis = write_sheet(folder / "umis.csv", [("a", named), ("b", reads)])
    only_umis = write_sheet(folder / "only-umis.csv", [("a", named)])

    bam = toy.call(2, "--reads", *reads, "--stop-after", "align")["bam"]
    with pysam.AlignmentFile(str(bam)) as source, pysam.AlignmentFile(str(folder / "rx.bam"), "wb", source) as tagged:
        for record in source:
            record.set_tag("RX", random.Random(record.query_name).choice(umis))
            tagged.write(record)

    (folder / "spike.fa").write_text(">spike\n" + "".join(rng.choices("ACGT", k=500)))
    (folder / "fewer.gtf").write_text("".join(line for line in toy.gtf.open() if '"G24"' not in line))
    genome = shutil.copy(toy.genome, folder / "genome.fa")
    params = folder / "settings.toml"
    params.write_text('mito_contigs = ["chr2"]\nchunk_reads = 230\n')
    one_sample = {"--samples": None, "--sample": ["a"]}
    return {
        "--genome": {"--genome": [genome]},
        "--gtf": {"--gtf": [folder / "fewer.gtf"], "--index": None},
        "--extra-fasta": {"--extra-fasta": [folder / "spike.fa"], "--genome": [genome], "--index": None},
        "--params": {"--params": [params]},
        "--unset": {"--unset": ["mito-contigs"], "--params": [params]},
        "--scratch": {"--scratch": [folder / "scratch"]},
        "--memory": {"--memory": ["16G"]},
        "--star": {"--star": [shutil.which("STAR")]},
        "--reads": {"--reads": reads, **one_sample},
        "--sample": {"--reads": reads[:1], "--samples": None, "--sample": ["new"]},
        "--bam": {"--bam": [bam], **one_sample},
        "--samples": {"--samples": [with_umis]},
        "--keep-going": {"--keep-going": []},
        "--dry-run": {"--dry-run": [], "--samples": [only_umis]},
        "--force": {"--force": []},
        "--max-intron": {"--max-intron": [600]},
        "--index": {"--index": None},
        "--index-as-is": {"--index-as-is": [], "--index": [toy.index]},
        "--index-cache": {"--index-cache": [folder / "other-cache"]},
        "--trim": {"--trim": []},
        "--keep-poly-a": {"--keep-poly-a": [], "--trim": []},
        "--fastp": {"--fastp": [shutil.which("fastp")]},
        "--fastp-args": {"--fastp-args": ["--trim_front1 5"]},
        "--mito-contigs": {"--mito-contigs": ["chr3"]},
        "--preprocess": {"--preprocess": [script(folder / "shorten", 'sed -i "2~2s/.$//" "$@"')]},
        "--umi-pattern": {"--umi-pattern": ["NNNNNN"]},
        "--umi-pattern2": {"--umi-pattern2": ["NNNNNN"]},
        "--umi-in-name": {"--umi-in-name": [], "--samples": [only_umis]},
        "--umi-tag": {"--umi-tag": ["RX"], "--bam": [folder / "rx.bam"], **one_sample},
        "--no-umis": {"--no-umis": [], "--samples": [with_umis]},
        "--transcripts": {"--transcripts": []},
        "--fragment-length": {"--fragment-length": ["200,50"], "--transcripts": []},
        "--length-correction": {"--length-correction": ["off"], "--transcripts": []},
        "--bootstraps": {"--bootstraps": [3]},
        "--junction-counts": {"--junction-counts": []},
        "--bigwig": {"--bigwig": []},
        "--bigwig-strands": {"--bigwig-strands": []},
        "--bigwig-cpm": {"--bigwig-cpm": []},
        "--chimeras": {"--chimeras": []},
        "--chimeras-in-bam": {"--chimeras-in-bam": []},
        "--quality-offset": {"--quality-offset": [33]},
        "--chunk-reads": {"--chunk-reads": [170]},
        "--threads-per-rank": {"--threads-per-rank": [2]},
        "--team-nodes": {"--team-nodes": [1]},
        "--gatk": {"--gatk": [toy.gatk]},
        "--java": {"--java": [shutil.which("java")]},
        "--star-args": {"--star-args": ["--outFilterMismatchNmax 1"]},
        "--featurecounts": {"--featurecounts": [shutil.which("featureCounts")]},
    }


def call_choices(toy, folder):
    (folder / "some.bed").write_text("chr1\t0\t60000\n")
    (folder / "few.bed").write_text("chr1\t10000\t30000\n")
    genotypes = folder / "genotypes.vcf"
    genotypes.write_bytes(gzip.decompress(toy.call(2)["vcf.gz"].read_bytes()).replace(b"FORMAT\tS\n", b"FORMAT\ta\n"))
    known = {"--known-sites": [toy.known_sites]}
    alone = {
        **known,
        "--junctions": ["pooled"],
        "--insertion": ["star"],
        "--prepare": ["gatk"],
        "--calling": ["exact"],
        "--pairhmm": ["gatk"],
        "--chemistry": ["none"],
        "--stop-after": ["align"],
        "--intervals": [folder / "some.bed"],
        "--exclude": [folder / "few.bed"],
        "--dbsnp": [toy.known_sites],
        "--editing-sites": [folder / "few.bed"],
        "--region-step": [script(folder / "copy", 'cp "$1" "$2"')],
        "--ploidy": ["2,chr3=1"],
        "--filters": ["rna"],
        "--min-depth": [4],
        "--min-gq": [30],
        "--min-confidence": [60],
        "--max-fs": [1],
        "--min-qd": [20],
        "--cluster-size": [2],
        "--cluster-window": [400],
        "--markduplicates-args": ["--DUPLICATE_SCORING_STRATEGY TOTAL_MAPPED_REFERENCE_LENGTH"],
        "--splitncigarreads-args": ["--do-not-fix-overhangs"],
        "--haplotypecaller-args": ["--min-base-quality-score 30"],
        "--variantfiltration-args": ["--filter-name Low --filter QUAL<100.0"],
    }
    declaration = '##INFO=<ID=AF,Number=A,Type=Float,Description="Frequency">\n#CHROM'
    with xopen(toy.known_sites) as sites:
        (folder / "frequencies.vcf").write_text(sites.read().replace("#CHROM", declaration))
    mutect2 = {"--caller": ["mutect2"]}
    switches = (
        "--gvcf --joint --gene-counts --exon-counts --keep-recalibrated --flag-editing --annotate --ase --identity"
    )
    choices = {flag: {flag: values} for flag, values in (alone | dict.fromkeys(switches.split(), ())).items()}
    return (
        common_choices(toy, folder)
        | choices
        | {
            "--strandedness": {"--strandedness": ["reverse"], "--gene-counts": []},
            "--featurecounts-args": {"--featurecounts-args": ["-O"], "--gene-counts": []},
            "--caller": mutect2,
            "--germline-resource": {"--germline-resource": [folder / "frequencies.vcf"], **mutect2},
            "--panel-of-normals": {"--panel-of-normals": [toy.known_sites], **mutect2},
            "--mutect2-args": {"--mutect2-args": ["--tumor-lod-to-emit 20"], **mutect2},
            "--filtermutectcalls-args": {"--filtermutectcalls-args": ["--min-allele-fraction 0.4"], **mutect2},
            "--mito-code": {"--mito-code": [2], "--annotate": []},
            "--genotypes": {"--genotypes": [genotypes], "--ase": [], "--identity": []},
            "--baserecalibrator-args": {"--baserecalibrator-args": ["--mismatches-context-size 1"], **known},
            "--applybqsr-args": {"--applybqsr-args": ["--preserve-qscores-less-than 20"], **known},
            "--combinegvcfs-args": {"--combinegvcfs-args": ["--break-bands-at-multiples-of 5000"], "--joint": []},
            "--genotypegvcfs-args": {"--genotypegvcfs-args": ["--heterozygosity 0.01"], "--gvcf": []},
        }
    )


def count_choices(toy, folder):
    (folder / "droplets").mkdir()
    simulate_droplets(Genome.open(toy.work / "clean.fa"), toy.gtf, Droplets(3000, 20, 100, 100), folder / "droplets")
    library = {"--reads": sorted(folder.glob("droplets/R?.fastq.gz")), "--samples": None, "--sample": ["a"]}
    listed = {"--whitelist": [folder / "droplets/barcodes.txt"]}
    kit = {**library, **listed, "--chemistry": ["10x-3p-v3"]}
    of_features = part(library["--reads"], folder, "antibodies", 0, 500)
    rows = [("a", library["--reads"], "Gene Expression"), ("a", of_features, "Antibody Capture")]
    sheet = write_sheet(folder / "types.csv", rows, ("sample", "fastq_1", "fastq_2", "library_type"))
    features = folder / "features.csv"
    features.write_text("id,name,read,pattern,sequence,feature_type\nCD3,CD3,R2,5P(BC),ACG,Antibody Capture\n")
    hisat2 = {"--aligner": ["hisat2"], "--index": None}
    return common_choices(toy, folder) | {
        "--strandedness": {"--strandedness": ["reverse"]},
        "--aligner": hisat2,
        "--counter": {"--counter": ["star"]},
        "--keep-bam": {"--keep-bam": []},
        "--rna-metrics": {"--rna-metrics": []},
        "--sites": {"--sites": [toy.known_sites]},
        "--chemistry": {**kit, "--sites": [toy.known_sites]},
        "--barcode-layout": {**library, "--barcode-layout": ["C16U12"]},
        "--whitelist": {**kit, "--keep-bam": []},
        "--introns": {**kit, "--introns": []},
        "--no-introns": {**kit, "--no-introns": []},
        "--expect-cells": {**kit, "--expect-cells": [10]},
        "--force-cells": {**kit, "--force-cells": [5]},
        "--velocity": {**kit, "--velocity": []},
        "--multimappers": {**kit, "--multimappers": ["em"]},
        "--features": {**kit, "--reads": None, "--sample": None, "--samples": [sheet], "--features": [features]},
        "--hisat2": {"--hisat2": [shutil.which("hisat2")]},
        "--hisat2-args": {"--hisat2-args": ["--no-softclip"], **hisat2},
        "--htseq": {"--htseq": [shutil.which("htseq-count", path=PATH)]},
        "--htseq-args": {"--htseq-args": ["--mode intersection-strict"], "--counter": ["htseq"]},
        "--featurecounts-args": {"--featurecounts-args": ["-O"], "--counter": ["featurecounts"]},
    }
