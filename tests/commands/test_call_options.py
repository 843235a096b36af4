"""The options of `mpirna call`, each against the stock tools with the same setting."""

from dataclasses import replace

import numpy as np
import pysam
import pytest

from benchmarks.native_steps import sam_lines
from tests.pipelines import Output, assert_concordant, bam_records, mpirna, refusal, run_stock, script, vcf_records

CALLING = ["--dont-use-soft-clipped-bases", "-O", "raw.vcf.gz"]


@pytest.mark.thorough
def test_a_plant_with_a_sparse_index_short_introns_four_sets_and_no_annotation(toy, tmp_path):
    mpirna(0, "index", "--genome", toy.genome, "--sparse", 3, "--out", tmp_path / "index")
    sizes = ["--genomeSAindexNbases", 7, "--genomeChrBinNbits", 15, "--genomeSAsparseD", 3]
    run_stock(
        "STAR",
        "--runMode",
        "genomeGenerate",
        "--genomeFastaFiles",
        toy.genome,
        "--genomeDir",
        "stock",
        *sizes,
        cwd=tmp_path,
    )
    assert (tmp_path / "index/SA").stat().st_size < (toy.index / "SA").stat().st_size / 2
    options = ["--genome", toy.genome, "--index", tmp_path / "index", "--reads", *toy.reads, "--sample", "S"]
    mpirna(2, "call", *options, "--max-intron", 700, "--ploidy", 4, "--out", tmp_path)
    ours, settings = Output(tmp_path, ""), {"STAR_ARGS": "--alignIntronMax 700", "HAPLOTYPECALLER_ARGS": "-ploidy 4"}
    theirs = replace(toy, known_sites=None).serial_run(*toy.reads, index=tmp_path / "stock", **settings)
    assert bam_records(ours["bam"]) == bam_records(theirs / "marked.bam")
    assert ours["SJ.out.tab"].read_text() == (theirs / "SJ.out.tab").read_text()
    assert_concordant(theirs / "calls.vcf.gz", ours["vcf.gz"])
    assert {len(record.samples[0]["GT"]) for record in pysam.VariantFile(str(ours["vcf.gz"]))} == {4}
    introns = [np.diff(np.loadtxt(run["SJ.out.tab"], usecols=(1, 2))).max() for run in (ours, toy.call(2))]
    assert introns[0] <= 700 < introns[1]


def test_intervals_ids_editing_sites_thresholds_and_the_recalibrated_reads(toy, tmp_path):
    calls = [line.split() for line in vcf_records(toy.serial / "calls.vcf.gz")]
    (tmp_path / "in.bed").write_text("chr1\t0\t50000\nchr3\t2000\t45000\nchr3\t100\t3000\n")
    (tmp_path / "out.bed").write_text(f"{calls[1][0]}\t{int(calls[1][1]) - 1}\t{calls[1][1]}\nchr3\t20000\t30000\n")
    (tmp_path / "edits.bed").write_text("".join(f"{row[0]}\t{int(row[1]) - 1}\t{row[1]}\n" for row in calls[::3]))
    lines = ["\t".join([*row[:2], f"rs{n}", *row[3:5], ".", ".", "."]) for n, row in enumerate(calls[::2])]
    (tmp_path / "ids.vcf").write_text(
        "\n".join(["##fileformat=VCFv4.2", "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO", *lines, ""])
    )
    odd = (f"{line}\n" + "\t".join([*line.split()[:2], "odd", "W", "", ".", ".", "."]) for line in lines)
    header = (tmp_path / "ids.vcf").read_text().splitlines()[:2]
    (tmp_path / "odd.vcf").write_text("\n".join([*header, *odd, ""]).replace("\t.\n", "\tNOTE=a b\n"))
    pysam.tabix_index(str(tmp_path / "odd.vcf"), preset="vcf")
    files = {"intervals": "in.bed", "exclude": "out.bed", "dbsnp": "odd.vcf.gz", "editing-sites": "edits.bed"}
    options = [f"--{flag}={tmp_path / name}" for flag, name in files.items()]
    options += ["--min-confidence=80", "--max-fs=1.5", "--min-qd=12", "--cluster-size=2", "--cluster-window=400"]
    extra = ["--filter-name", "Shallow", "--filter", "DP<15"]
    ours = toy.call(2, *options, "--keep-recalibrated", "--calling=exact", "--variantfiltration-args", " ".join(extra))

    for name in ("ids.vcf", "edits.bed"):
        run_stock(toy.gatk, "IndexFeatureFile", "-I", name, cwd=tmp_path)
    chosen = ["-L", "in.bed", "-XL", "out.bed", "--dbsnp", "ids.vcf", "-stand-call-conf", 80]
    toy.stock_gatk("HaplotypeCaller", "-I", toy.serial / "recalibrated.bam", *CALLING, *chosen, cwd=tmp_path)
    filters = ["--window", 400, "--cluster", 2, "--mask", "edits.bed", "--mask-name", "RnaEditing", *extra]
    filters += ["--filter-name", "FS", "--filter", "FS > 1.5", "--filter-name", "QD", "--filter", "QD < 12.0"]
    toy.stock_gatk("VariantFiltration", "-V", "raw.vcf.gz", "-O", "calls.vcf.gz", *filters, cwd=tmp_path)
    mine, theirs = (
        [line.split() for line in vcf_records(path)] for path in (ours["vcf.gz"], tmp_path / "calls.vcf.gz")
    )
    assert [(*row[:5], row[6]) for row in mine] == [(*row[:5], row[6]) for row in theirs]
    assert {name for row in mine for name in row[6].split(";")} >= {"RnaEditing", "FS", "QD", "SnpCluster", "Shallow"}
    assert {row[2][0] for row in mine} == {"r", "."}
    assert len(mine) < len(calls) * 2 / 3
    mine, theirs = (sam_lines(bam, False) for bam in (ours["recalibrated.bam"], toy.serial / "recalibrated.bam"))
    assert sorted(mine) == sorted(theirs)


def test_a_gvcf_covers_each_requested_base_once_across_shards_cut_among_reads(toy, tmp_path):
    (tmp_path / "out.bed").write_text("chr1\t0\t100\nchr1\t7000\t7003\nchr2\t500\t40000\n")
    ours = toy.call(2, "--gvcf", "--exclude", tmp_path / "out.bed", shard_cost=400, fewest_shard_bins=2)
    with pysam.VariantFile(str(ours["g.vcf.gz"])) as gvcf, pysam.FastaFile(str(toy.plain_genome)) as fasta:
        depth = {name: np.zeros(length, int) for name, length in zip(fasta.references, fasta.lengths, strict=True)}
        for record in gvcf:
            depth[record.chrom][record.start : record.stop] += 1
            assert fasta.fetch(record.chrom, record.start, record.start + len(record.ref)) == record.ref
    for name, start, end in map(str.split, (tmp_path / "out.bed").read_text().splitlines()):
        depth[name][int(start) : int(end)] += 1
    assert set(np.concatenate(list(depth.values()))) == {1}
    outside = [
        [line.split()[:2] for line in vcf_records(run["vcf.gz"]) if "chr2" not in line] for run in (ours, toy.call(2))
    ]
    assert outside[0] == outside[1]


@pytest.mark.thorough
def test_a_region_step_gives_the_calls_of_running_it_on_the_whole_sample(toy, tmp_path):
    """LeftAlignIndels finds little to do after STAR, so the step also drops a contig."""
    realign = f'"{toy.gatk}" LeftAlignIndels -R "$3" -I "$1" -O left.bam'
    step = script(tmp_path / "step", f'{realign} && samtools view -b -e \'rname != "chr2"\' -o "$2" left.bam')
    ours = toy.call(2, "--region-step", step, shard_cost=6000)
    run_stock(step, toy.serial / "recalibrated.bam", "stepped.bam", toy.plain_genome, cwd=tmp_path)
    pysam.index(str(tmp_path / "stepped.bam"))
    toy.stock_gatk("HaplotypeCaller", "-I", "stepped.bam", *CALLING, "-stand-call-conf", 20, cwd=tmp_path)
    assert_concordant(tmp_path / "raw.vcf.gz", ours["vcf.gz"])
    assert len(vcf_records(ours["vcf.gz"])) < len(vcf_records(toy.call(2)["vcf.gz"])) - 2

    arguments = ["call", "--genome", toy.genome, "--bam", ours["bam"], "--out", tmp_path / "out", "--region-step"]
    assert "It must write a BAM file" in refusal(2, *arguments, script(tmp_path / "lazy", "true"))


@pytest.mark.thorough
def test_the_stock_tools_take_extra_arguments(toy, tmp_path):
    extra = "--DUPLICATE_SCORING_STRATEGY TOTAL_MAPPED_REFERENCE_LENGTH"
    ours = toy.call(0, "--bam", toy.serial / "marked.bam", "--markduplicates-args", extra, "--stop-after", "align")
    files = ["-I", toy.serial / "marked.bam", "-O", "marked.bam", "-M", "metrics"]
    run_stock(toy.gatk, "MarkDuplicates", *files, *extra.split(), cwd=tmp_path)
    assert bam_records(ours["bam"]) == bam_records(tmp_path / "marked.bam") != bam_records(toy.serial / "marked.bam")
