"""UMIs as sequencers and tools really write them are found and used, and a sample's index is not taken for one."""

import random

import pytest

from tests.pipelines import Output, bam_records, lines_of, mpirna, refusal, run_stock
from tests.studies import Counted, write_sheet

PLACES = 150
MOLECULES_AT_A_PLACE = 3
COPIES = 2
WITH_UMIS = {
    "bcl-convert": "M:1:FC:1:1:{n}:7:{a}{b} {mate}:N:0:ACAACG",
    "two-indexes": "M:1:FC:1:1:{n}:7:{a}+r{b} {mate}:N:0:ACAACG",
    "umi-tools": "SRR1.{n}x_{a}{b} length=101",
    "fastp": "M:1:FC:1:1:{n}:7:{a}_{b} {mate}:N:0:ACAACG",
    "fastp-prefix": "M:1:FC:1:1:{n}:7:UMI_{a}_{b}",
    "mgi": "V3L2C001R{n:07}/{mate}:{a}{b}",
    "after-an-index": "M:1:FC:1:1:{n}:7:ACAACGTTACAA_{a}{b}",
}
WITHOUT_UMIS = {"plain": "M:1:FC:1:1:{n}:7 {mate}:N:0:ACAACG", "index": "M:1:FC:1:1:{n}:7:ACAACG"}


def write_reads(toy, folder, name, title):
    """At each place the molecules' UMIs share their second half."""
    rng = random.Random(1)
    rows = []
    for place in range(PLACES):
        second = "".join(rng.choices("ACGT", k=6))
        rows += [(4 * place, "".join(rng.choices("ACGT", k=6)), second) for _ in range(MOLECULES_AT_A_PLACE)] * COPIES
    paths = [folder / f"{name}_{mate}.fq" for mate in (1, 2)]
    for mate, (path, lines) in enumerate(zip(paths, map(lines_of, toy.reads), strict=True), 1):
        titles = (
            title.format(n=n, a=a, b=b, mate=mate, one_of_ten=a[0] + "CGT"[n % 3] * 5)
            for n, (_, a, b) in enumerate(rows)
        )
        records = (
            f"@{text}\n".encode() + b"".join(lines[at + 1 : at + 4])
            for text, (at, _, _) in zip(titles, rows, strict=True)
        )
        path.write_bytes(b"".join(records))
    return paths


def run(toy, words, out, *more):
    reference = ["--genome", toy.genome, "--gtf", toy.gtf, "--index", toy.index, "--strandedness", "unstranded"]
    return Counted(out, mpirna(2, *words.split(), *reference, *more, "--out", out).stderr)


def total(counted, sample):
    return sum(counted.counts[sample].values())


@pytest.mark.parametrize("words", ["count --keep-bam", "call --gene-counts --stop-after align"])
def test_molecules_are_counted_with_no_flag_beside_samples_without_umis(toy, words, tmp_path):
    rows = [(name, write_reads(toy, tmp_path, name, title)) for name, title in (WITH_UMIS | WITHOUT_UMIS).items()]
    ours = run(toy, words, tmp_path / "out", "--samples", write_sheet(tmp_path / "sheet", rows))
    molecules = {gene: reads // COPIES for gene, reads in ours.counts["plain"].items()}
    assert ours.counts["index"] == ours.counts["plain"]
    assert {name: ours.counts[name] for name in WITH_UMIS} == dict.fromkeys(WITH_UMIS, ours.counts["bcl-convert"])
    # A few of the toy's pairs are copies of others, or UMIs one base apart.
    assert total(ours, "bcl-convert") == pytest.approx(sum(molecules.values()), rel=0.02)
    assert total(ours, "bcl-convert") > PLACES * 2
    assert "the reads have UMIs in their names, which are used" in ours.messages
    assert "identified by position and UMI" in (ours.folder / "report.html").read_text()

    given = write_sheet(tmp_path / "sheet", rows[: len(WITH_UMIS)])
    again = run(toy, words, tmp_path / "out", "--samples", given, "--umi-in-name")
    assert "redoing" not in again.messages
    assert again.counts == {name: ours.counts[name] for name in WITH_UMIS}


def test_umis_in_the_tag_rx_of_bam_and_cram_are_used_unless_told_otherwise(toy, tmp_path):
    named = run(
        toy,
        "count --keep-bam --sample S",
        tmp_path / "named",
        "--reads",
        *write_reads(toy, tmp_path, "S", WITH_UMIS["umi-tools"]),
    )
    bam = Output(named.folder, "")["bam"]
    lines = [
        "\t".join([record[0].partition("_")[0], *record[1:], f"RX:Z:{record[0][-12:]}"]) for record in bam_records(bam)
    ]
    (tmp_path / "sam").write_text(run_stock("samtools", "view", "-H", bam) + "\n".join(lines))
    for name in ("B.bam", "C.cram"):
        run_stock("samtools", "view", "-T", toy.plain_genome, "-o", tmp_path / name, tmp_path / "sam")
    (tmp_path / "sheet").write_text("sample,bam\nB,B.bam\nC,C.cram\n")
    ours = run(toy, "count", tmp_path / "out", "--samples", tmp_path / "sheet")
    assert ours.counts == dict.fromkeys("BC", named.counts["S"])
    copies = run(toy, "count --no-umis", tmp_path / "out", "--samples", tmp_path / "sheet")
    assert total(copies, "B") == pytest.approx(COPIES * total(ours, "B"), rel=0.02)


@pytest.mark.parametrize(
    ("title", "words", "cause"),
    [
        (WITHOUT_UMIS["index"], "--umi-in-name", "100% of its first reads have the same UMI, ACAACG"),
        ("r{n}x_{one_of_ten}", "", "could be UMIs or samples' indexes"),
        ("r{n}x RX:Z:{a}{b}", "", "but not at the end of their names"),
        ("SRR1.{n}x M:1:FC:1:1:{n}:7:{a}{b} length=101", "", "but not at the end of their names"),
        ("SRR1.{n}x M:1:FC:1:1:{n}:7_{a}{b} length=101", "", "but not at the end of their names"),
        (WITH_UMIS["fastp"], "--counter star", "its reads have UMIs, but --counter star"),
    ],
)
def test_what_cannot_be_told_or_used_is_refused(toy, title, words, cause, tmp_path):
    arguments = ["count", "--genome", toy.genome, "--gtf", toy.gtf, "--out", tmp_path / "out", "--dry-run"]
    assert cause in refusal(0, *arguments, "--reads", *write_reads(toy, tmp_path, "S", title), *words.split())


def test_a_sample_with_umis_after_mate_numbers_goes_on_when_its_reads_are_gone(toy, tmp_path):
    reads = write_reads(toy, tmp_path, "S", WITH_UMIS["mgi"])
    words = "call --gene-counts --stop-after align --sample S"
    run(toy, words, tmp_path / "out", "--reads", *reads)
    for path in reads:
        path.unlink()
    assert "S: finished by an earlier run" in run(toy, words, tmp_path / "out", "--reads", *reads).messages
