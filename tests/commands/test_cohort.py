"""`mpirna call` on several samples."""

import gzip
from dataclasses import replace
from itertools import product

import anndata
import pysam
import pytest

from mpirna.report.trace import read_trace
from tests.once import made_once
from tests.pipelines import (
    Output,
    assert_concordant,
    assert_same_records,
    bam_records,
    metrics_rows,
    mpirna,
    part,
    refusal,
    run_stock,
    stock_cohort,
    thorough,
    vcf_records,
    without_qd,
)
from tests.studies import Counted, rows_of, write_sheet

COLUMNS = ["sample", "fastq_1", "fastq_2", "library"]


@pytest.fixture(scope="module")
def sheets(toy):
    """A batch, and a sheet for each of its samples alone. Two of `L`'s lanes share a library."""

    def write(folder):
        spans = {"one": (0, 2500), "two": (2500, 4100), "three": (4100, 6000)}
        lanes = [
            ("L", part(toy.reads, folder, name, *span), "y" if name == "three" else "x") for name, span in spans.items()
        ]
        single = [("single", part(toy.reads[:1], folder, "single", 3000, 6000), "")]
        for name, rows in {
            "L": lanes,
            "single": single,
            "batch": [lanes[0], ("S", toy.reads, ""), *single, *lanes[1:]],
        }.items():
            write_sheet(folder / name, rows, COLUMNS)

    return made_once(toy.work / "sheets", write)


@pytest.mark.parametrize(("ranks", "ranks_per_node"), [thorough(1, 0), (3, 2)])
def test_each_sample_of_a_batch_has_the_records_of_running_it_alone(toy, sheets, ranks, ranks_per_node):
    limits = {"ranks_per_node": ranks_per_node} | ({"waiting_bytes": 0} if ranks == 1 else {})
    batch = toy.call(ranks, "--samples", sheets / "batch", "--chunk-reads", 700, **limits)
    assert_same_records(batch.of("S"), toy.call(2))
    for name in ("L", "single"):
        alone = toy.call(2, "--samples", sheets / name).of(name)
        assert_same_records(batch.of(name), alone, ["pass1.SJ.out.tab", "SJ.out.tab", "duplicates.txt", "recal.table"])
    qc = Counted(batch.folder, "").qc
    assert [(row["sample"], row["layout"], row["input_reads"]) for row in qc.values()] == [
        ("L", "paired", "6000"),
        ("S", "paired", "8000"),
        ("single", "single", "3000"),
    ]
    assert int(qc["S"]["calls"]) == len(vcf_records(batch.of("S")["vcf.gz"]))


def batch_on_two_nodes(toy, sheets, *options, **limits):
    return toy.call(3, "--samples", sheets / "batch", "--chunk-reads", 700, *options, ranks_per_node=2, **limits)


def test_each_team_takes_whole_samples_and_each_rank_loads_the_index_once(toy, sheets):
    batch = batch_on_two_nodes(toy, sheets)
    tasks = read_trace(batch.folder / "trace.h5")
    called = {(task.name.partition(" in ")[2], task.rank // 2) for task in tasks if task.stage == "call"}
    assert sorted(name for name, _ in called) == ["L", "S", "single"] and {node for _, node in called} == {0, 1}
    assert sorted(task.rank for task in tasks if task.stage == "load index") == [0, 1, 2]
    assert {task.rank for task in tasks if task.stage == "remove junctions"} == {0, 1}
    assert batch.messages.count(" calls, of which ") == 3


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("options", "limits"),
    [
        (("--team-nodes", 2), {"index_block": 4096, "spare_junctions": 0}),
        (("--insertion", "star"), {}),
        (("--insertion", "star", "--team-nodes", 2), {}),
        (("--memory", "3600M"), {}),
    ],
)
def test_teams_and_the_way_of_inserting_change_no_record(toy, sheets, options, limits):
    batch, other = batch_on_two_nodes(toy, sheets), batch_on_two_nodes(toy, sheets, *options, **limits)
    for name in ("L", "S", "single"):
        assert_same_records(batch.of(name), other.of(name))
    assert ("send index" in other.stages()) == ("star" in options) != ("remove junctions" in other.stages())


@pytest.mark.thorough
def test_lanes_are_read_groups_and_duplicates_are_per_library(toy, sheets):
    groups = " , ".join(f"ID:L.{n} SM:L LB:{library} PL:ILLUMINA PU:L.{n}" for n, library in enumerate("xxy", 1))
    mates = [",".join(str(sheets / f"{lane}_{mate}.fq") for lane in ("one", "two", "three")) for mate in (0, 1)]
    theirs, ours = (
        toy.serial_run(*mates, sample="L", READ_GROUPS=groups),
        toy.call(2, "--samples", sheets / "L").of("L"),
    )
    assert bam_records(ours["bam"]) == bam_records(theirs / "marked.bam")
    assert metrics_rows(ours["duplicates.txt"]) == metrics_rows(theirs / "duplicates.txt")
    assert ours["recal.table"].read_text() == (theirs / "recal.table").read_text()
    assert ours["SJ.out.tab"].read_text() == (theirs / "SJ.out.tab").read_text()
    assert_concordant(theirs / "calls.vcf.gz", ours["vcf.gz"])


@pytest.mark.parametrize("ranks_per_node", [1, thorough(0)])
def test_a_bad_sample_stops_the_run_or_with_keep_going_only_itself(toy, ranks_per_node, tmp_path):
    limits = {"ranks_per_node": ranks_per_node}
    (tmp_path / "late.gz").write_bytes((toy.reads[0].read_bytes() * 2)[:-500])
    (tmp_path / "junk.fq").write_text(f"@junk\n{'ACCT' * 20}\n+\n{'5' * 80}\n")
    (tmp_path / "empty.fq").touch()
    causes = {"late": "late.gz: the file is truncated", "junk": "no read maps uniquely", "empty": "holds no reads"}
    rows = [("late", ["late.gz"]), ("S", toy.reads), ("junk", ["junk.fq"]), ("empty", ["empty.fq"])]
    arguments = ["call", *toy.reference, "--samples", tmp_path / "sheet", "--out", tmp_path / "out"]
    write_sheet(tmp_path / "sheet", rows[:2])
    assert refusal(2, *arguments, limits=limits).startswith(f"sample late: {tmp_path}/late.gz: the file is truncated")

    write_sheet(tmp_path / "sheet", rows)
    assert "3 of the samples failed" in refusal(2, *arguments, "--keep-going", limits=limits)
    assert_same_records(Output(tmp_path / "out", ""), toy.call(2))
    assert [folder.name for folder in (tmp_path / "out/samples").iterdir()] == ["S"]
    qc = Counted(tmp_path / "out", "").qc
    assert all(qc[name]["status"] == "failed" and cause in qc[name]["error"] for name, cause in causes.items())


@pytest.mark.parametrize(("insertion", "ranks_per_node"), [("memory", 1), thorough("memory", 0), thorough("star", 1)])
def test_pooled_junctions_give_the_alignments_of_stars_recipe_for_a_study(toy, insertion, ranks_per_node, tmp_path):
    samples = {"few": part(toy.reads, tmp_path, "few", 0, 100), "many": part(toy.reads, tmp_path, "many", 100, 4000)}
    mpirna(0, "index", "--genome", toy.genome, "--out", index := tmp_path / "index")
    sheet = write_sheet(tmp_path / "sheet", samples.items())
    options = ["--junctions", "pooled", "--stop-after", "align", "--insertion", insertion, "--team-nodes", 1]
    ours = toy.call(2, "--samples", sheet, "--index", index, "--index-as-is", *options, ranks_per_node=ranks_per_node)

    def star(prefix, reads, *more):
        run_stock(
            "STAR", "--genomeDir", index, "--readFilesIn", *reads, "--outFileNamePrefix", prefix, *more, cwd=tmp_path
        )

    def places(path):
        return sorted((r[0], int(r[1]) & ~0x400, *r[2:9]) for r in bam_records(path))

    for name, reads in samples.items():
        star(f"{name}.1.", reads, "--outSAMtype", "None")
    for name, reads in samples.items():
        star(
            f"{name}.2.",
            reads,
            "--outSAMmapqUnique",
            60,
            "--sjdbFileChrStartEnd",
            "few.1.SJ.out.tab",
            "many.1.SJ.out.tab",
        )
        assert places(ours.of(name)["bam"]) == places(tmp_path / f"{name}.2.Aligned.out.sam")
        assert ours.of(name)["SJ.out.tab"].read_text() == (tmp_path / f"{name}.2.SJ.out.tab").read_text()
        assert not ours.of(name)["vcf.gz"].exists()
    star("alone.", samples["few"], "--outSAMmapqUnique", 60, "--twopassMode", "Basic")
    assert places(ours.of("few")["bam"]) != places(tmp_path / "alone.Aligned.out.sam")
    assert sum(task.stage == "insert junctions" for task in read_trace(ours.folder / "trace.h5")) == 2


@pytest.fixture(scope="module", params=[thorough(2), thorough(4)], ids="{} samples".format)
def fly(request, studies):
    study, options = studies["fly"], ["--joint", "--gene-counts", "--exon-counts", "--chunk-reads", 3000]
    study = replace(study, samples=dict(list(study.samples.items())[-request.param :]))
    sheet = made_once(
        study.data.work / f"cohort{request.param}", lambda out: write_sheet(out / "sheet", study.samples.items())
    )
    ours = study.data.call(2, "--samples", sheet / "sheet", *options, batch_bytes=300_000, joint_calls=8)
    serial = {name: study.data.serial_run(*reads, sample=name, GVCF="1") for name, reads in study.samples.items()}
    return study, ours, serial


def test_gene_and_exon_counts_are_serial_featurecounts(fly, tmp_path):
    study, ours, serial = fly

    def featurecounts(*options):
        bams = [folder / "marked.bam" for folder in serial.values()]
        run_stock("featureCounts", "-p", "--countReadPairs", *options, "-a", study.gtf, "-o", tmp_path / "out", *bams)
        return rows_of(tmp_path / "out", "\t")[2:]

    assert rows_of(ours.folder / "counts.csv") == [["gene_id", *serial], *([r[0], *r[6:]] for r in featurecounts())]
    header, *rows = rows_of(ours.folder / "exon_counts.csv")
    theirs = {("{}:{}:{}-{}:{}".format(*row[:5]), *row[6:]) for row in featurecounts("-f", "-O")}
    assert (header, sorted(map(tuple, rows))) == (["exon_id", *serial], sorted(theirs))
    assert anndata.read_h5ad(ours.folder / "counts.h5ad").to_df().to_dict("index") == Counted(ours.folder, "").counts


def genotypes(path):
    with pysam.VariantFile(str(path)) as vcf:
        return {
            (record.chrom, record.pos, name): sorted(allele or "." for allele in sample.alleles)
            for record in vcf
            for name, sample in record.samples.items()
        }


def test_joint_genotypes_agree_with_the_serial_tools(fly, tmp_path):
    study, ours, serial = fly
    inputs = [word for folder in serial.values() for word in ("-V", folder / "calls.g.vcf.gz")]
    study.data.stock_gatk("CombineGVCFs", *inputs, "-O", "all.g.vcf.gz", cwd=tmp_path)
    study.data.stock_gatk(
        "GenotypeGVCFs", "-V", "all.g.vcf.gz", "-O", "all.vcf.gz", "-stand-call-conf", 20, cwd=tmp_path
    )
    theirs, mine = genotypes(tmp_path / "all.vcf.gz"), genotypes(ours.folder / "cohort.vcf.gz")
    agreeing = sum(theirs.get(key) == genotype for key, genotype in mine.items())
    print(f"{agreeing} of {len(theirs | mine)} genotypes agree")
    assert agreeing >= 0.99 * len(theirs | mine) > 100
    assert [".", "."] in mine.values()
    assert sum(task.stage == "joint genotyping" for task in read_trace(ours.folder / "trace.h5")) > 2
    assert list(pysam.VariantFile(str(ours.folder / "cohort.vcf.gz")).header.samples) == list(serial)


@pytest.mark.thorough
def test_the_cohort_is_what_the_stock_tools_make_of_its_whole_gvcfs(fly, tmp_path):
    study, ours, serial = fly
    gvcfs = [ours.of(name)["g.vcf.gz"] for name in serial]
    theirs = stock_cohort(study.data.gatk, study.data.plain_genome, gvcfs, tmp_path)
    assert without_qd(vcf_records(ours.folder / "cohort.vcf.gz")) == without_qd(theirs)


def test_a_gvcf_has_the_serial_ones_variants_and_confidence(fly):
    _, ours, serial = fly

    def by_base(path):
        """Variants, and the bases that are surely reference."""
        with gzip.open(path, "rt") as lines:
            rows = [line.split("\t") for line in lines if line[0] != "#"]
        sure = [row for row in rows if row[4] == "<NON_REF>" and int(row[9].split(":")[2]) >= 20]
        bases = {place for row in sure for place in product(row[:1], range(int(row[1]), int(row[7][4:]) + 1))}
        return {(*row[:5], row[9][:3]) for row in rows if row[4] != "<NON_REF>"}, bases

    for mine, theirs in zip(by_base(ours.of("s4")["g.vcf.gz"]), by_base(serial["s4"] / "calls.g.vcf.gz"), strict=True):
        assert len(mine & theirs) >= 0.99 * len(mine | theirs) > 20
