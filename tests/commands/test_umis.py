"""Bulk UMIs in `call` and `count`, against UMI-tools."""

import random
import shutil
from collections import Counter

import pysam
import pytest

from tests.once import made_once
from tests.pipelines import bam_records, lines_of, mpirna, refusal, run_stock, thorough, vcf_records
from tests.studies import PATH, Counted, Study, rows_of, write_sheet

PATTERNS = ["--umi-pattern", "NNNNXX", "--umi-pattern2", "NN"]
SMALL = {"duplicate_bucket_records": 1500, "batch_bytes": 200_000, "ranks_per_node": 2}


@pytest.fixture(scope="module")
def reads(toy):
    """Each fragment has several molecules, with UMIs so alike that they form chains, and each several reads."""

    def write(folder):
        rng, lines, pairs = random.Random(1), [lines_of(file) for file in toy.reads], []
        for at in range(0, 4 * 1200, 4):
            for _ in range(rng.choice([1, 1, 2, 6])):
                umi = [rng.choice("AAAAC") for _ in range(6)]
                for _ in range(rng.choice([1, 1, 2, 5])):
                    read = "".join(rng.choice("ACGTN") if rng.random() < 0.03 else base for base in umi)
                    pairs.append((at, f"{read[:4]}GG", read[4:]))
        rng.shuffle(pairs)
        for mate, own in enumerate(lines):
            with (folder / f"S_R{mate + 1}.fq").open("w") as out:
                for number, (at, *starts) in enumerate(pairs):
                    bases, qualities = (
                        starts[mate] + own[at + 1].decode(),
                        "F" * len(starts[mate]) + own[at + 3].decode(),
                    )
                    out.write(f"@read{number}\n{bases}+\n{qualities}")

    return sorted(made_once(toy.work / "umis", write).glob("*.fq"))


def molecules_in(bam):
    """By place, the first mates or single reads that are no duplicates. UMI-tools drops those without their mate."""
    with pysam.AlignmentFile(str(bam)) as records:
        return Counter(
            (
                r.reference_id,
                r.is_reverse,
                r.template_length,
                r.reference_end + r.query_length - r.query_alignment_end
                if r.is_reverse
                else r.reference_start - r.query_alignment_start,
            )
            for r in records
            if not r.flag & 0xF8C
        )


def assert_as_umi_tools(bam, is_paired, folder):
    run_stock("samtools", "view", "-F", 0x900, "--remove-flags", 0x400, "--write-index", "-o", folder / "all.bam", bam)
    run_stock(
        "umi_tools", "dedup", "-I", folder / "all.bam", "-S", folder / "kept.bam", *["--paired"] * is_paired, PATH=PATH
    )
    ours = molecules_in(bam)
    assert ours == molecules_in(folder / "kept.bam")
    assert len(ours) * 1.1 < ours.total() < molecules_in(folder / "all.bam").total() / 2


def count(toy, reads, ranks=3, **limits):
    options = ["--reads", *reads, "--sample", "S", *PATTERNS[: 2 * len(reads)], "--keep-bam", "--chunk-reads", 500]
    return Study(toy, {}).count(ranks, *options, **SMALL | limits)


@pytest.mark.parametrize("mates", [1, 2])
def test_count_counts_each_of_umi_tools_molecules_once(toy, reads, mates, tmp_path):
    ours = count(toy, reads[:mates])
    assert_as_umi_tools(bam := ours.folder / "samples/S/S.bam", mates == 2, tmp_path)
    pairs = ["-p", "--countReadPairs"] * (mates - 1)
    run_stock("featureCounts", "-a", toy.gtf, "--ignoreDup", *pairs, "-o", tmp_path / "counts", bam)
    assert ours.counts["S"] == {row[0]: int(row[-1]) for row in rows_of(tmp_path / "counts", "\t")[2:]}
    assert int(ours.qc["S"]["duplicate_reads"]) == len({own[0] for own in bam_records(bam) if int(own[1]) & 0x400})


@pytest.mark.parametrize("mates", [thorough(1), 2])
def test_call_marks_all_but_umi_tools_molecules(toy, reads, mates, tmp_path):
    ours = toy.call(2, "--reads", *reads[:mates], *PATTERNS[: 2 * mates], "--gene-counts", "--stop-after", "align")
    assert_as_umi_tools(ours["bam"], mates == 2, tmp_path)


@pytest.mark.thorough
def test_calls_with_umis_are_the_same_on_any_ranks_and_with_either_engine(toy, reads):
    runs = [(1, [], {}), (3, ["--chunk-reads", 300], SMALL), (2, ["--prepare", "gatk"], {})]
    one, three, stock = (toy.call(ranks, "--reads", *reads, *PATTERNS, *more, **limits) for ranks, more, limits in runs)
    assert bam_records(one["bam"]) == bam_records(three["bam"]) == bam_records(stock["bam"])
    assert vcf_records(one["vcf.gz"]) == vcf_records(three["vcf.gz"]) != []


@pytest.mark.thorough
def test_umis_from_earlier_tools_give_the_same_counts(toy, reads, tmp_path):
    ours, named = count(toy, reads), [tmp_path / f"named_{mate}.fq" for mate in (1, 2)]
    files = ["-I", reads[0], "--read2-in", reads[1], "-S", named[0], "--read2-out", named[1]]
    run_stock("umi_tools", "extract", "--bc-pattern", "NNNNXX", "--bc-pattern2", "NN", *files, PATH=PATH)
    bam = ours.folder / "samples/S/S.bam"
    run_stock("samtools", "view", "-C", "-T", toy.plain_genome, "-o", tmp_path / "B.cram", bam)
    sheet = [
        ("A", named, ""),
        ("B", [""], tmp_path / "B.cram"),
        ("C", [shutil.copy(file, f"{file}.fq") for file in named], ""),
    ]
    write_sheet(tmp_path / "sheet", sheet, ("sample", "fastq_1", "fastq_2", "bam"))
    arguments = Study(toy, {}).arguments(tmp_path / "out")
    mpirna(2, *arguments, "--samples", tmp_path / "sheet", "--umi-in-name", "--keep-bam", limits={"wave_bytes": 1000})
    assert list(Counted(tmp_path / "out", "").counts.values()) == [ours.counts["S"]] * 3
    ours_and_theirs = [[own[:11] for own in bam_records(path)] for path in (bam, tmp_path / "out/samples/C/C.bam")]
    assert ours_and_theirs[0] == ours_and_theirs[1]

    with pysam.AlignmentFile(str(bam)) as source, pysam.AlignmentFile(str(tmp_path / "S.bam"), "wb", source) as tagged:
        for record in source:
            record.query_name, umi = record.query_name.split("_")
            record.set_tag("RX", f"{umi[:4]}-{umi[4:]}")
            tagged.write(record)
    mpirna(0, *arguments, "--bam", tmp_path / "S.bam", "--umi-tag", "RX")
    assert Counted(tmp_path / "out", "").counts == ours.counts


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--umi-in-name"], "read read0: its name"), thorough(["--umi-pattern2", "NN"], "the reads are single")],
)
def test_missing_umis_are_told_before_any_work(toy, reads, options, cause, tmp_path):
    assert cause in refusal(0, *Study(toy, {}).arguments(tmp_path), "--reads", reads[0], *options, "--dry-run")


@pytest.mark.parametrize("command", ["count", thorough("call")])
def test_a_late_read_without_a_umi_fails_only_its_sample(toy, reads, command, tmp_path):
    bam = count(toy, reads).folder / "samples/S/S.bam"
    lines = run_stock("samtools", "view", "-h", bam)
    (tmp_path / "sam").write_text(lines.replace(lines.splitlines()[-1].split()[0], "bare"))
    run_stock("samtools", "view", "-o", tmp_path / "bad.bam", tmp_path / "sam")
    (tmp_path / "sheet").write_text(f"sample,bam\nbad,bad.bam\nS,{bam}\n")
    options = ["--samples", tmp_path / "sheet", "--umi-in-name", "--keep-going", "--out", tmp_path / "out"]
    options += ["--stop-after", "align"] if command == "call" else []
    assert "bad.bam: read bare: its name" in refusal(2, command, "--genome", toy.genome, "--gtf", toy.gtf, *options)
    assert [row["status"] for row in Counted(tmp_path / "out", "").qc.values()] == ["failed", "ok"]
