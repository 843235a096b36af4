"""Accents in an ASCII locale, numbered mates and records that only counters take, in whole runs."""

import pysam
import pytest

from tests.pipelines import Output, mpirna, run_stock, vcf_records
from tests.studies import Counted

ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def test_count_takes_odd_alignments_and_accents_in_an_ascii_locale(public_data, tmp_path):
    fly, folder = public_data["fly"], tmp_path / "données"
    folder.mkdir()
    with pysam.AlignmentFile(str(public_data.root / "fly/sample1.paired.bam")) as bam:
        names = list(bam.references)
        records = [r for r in bam if r.reference_name == r.next_reference_name == "chr2L" and r.pos < 900_000]
    contigs = [{"SN": name, "LN": 1_000_000} for name in names]
    for name in ("clean", "é", "empty"):
        header = {"SQ": contigs, "RG": [{"ID": "a"}, {"ID": "b"}]} if name == "é" else {"SQ": contigs}
        with pysam.AlignmentFile(str(folder / f"{name}.bam"), "wb", header=header) as out:
            for record in records if name != "empty" else []:
                if name == "é":
                    record.query_name += "/1:ACGT" if record.is_read1 else "/2:ACGT"
                    record.query_qualities = None
                out.write(record)
    rows = "sample,bam\nclean,clean.bam\nZoë,empty.bam\nZoë,é.bam\n"
    (folder / "sheet").write_text(rows, encoding="utf-8")
    options = ["--genome", fly.genome, "--gtf", fly.gtf, "--samples", folder / "sheet", "--strandedness=unstranded"]
    done = mpirna(2, "count", *options, "--keep-bam", "--rna-metrics", "--out", folder / "out", **ASCII)
    ours = Counted(folder / "out", done.stderr)
    pairs = ["-p", "--countReadPairs", "-a", fly.gtf, "-o", tmp_path / "theirs"]
    run_stock("featureCounts", *pairs, folder / "clean.bam")
    theirs = {row[0]: int(row[-1]) for row in map(str.split, (tmp_path / "theirs").read_text().splitlines()[2:])}
    assert ours.counts["Zoë"] == ours.counts["clean"] == theirs
    assert ours.totals("Zoë", "picard") == ours.totals("clean", "picard")
    for warning in ("without base qualities", "none of the header's read groups", "the genome lacks up to"):
        assert done.stderr.count(warning) == 1


@pytest.mark.thorough
def test_call_takes_accents_and_reads_its_bam_of_numbered_mates_back(toy, tmp_path):
    folder = tmp_path / "données"
    folder.mkdir()
    for mate, source in enumerate(toy.reads, 1):
        reads = enumerate(pysam.FastxFile(str(source)))
        text = "".join(f"@SRR1.{n}.{mate}_ACGT\n{read.sequence}\n+old\n{read.quality}\n" for n, read in reads)
        (folder / f"é{mate}.fq").write_text(text)
    inputs = ["--reads", folder / "é1.fq", folder / "é2.fq"]
    options = [*toy.reference, *inputs, "--sample", "Zoë", "--out", folder / "o"]
    mpirna(2, "call", *options, "--stop-after", "align", **ASCII)
    mpirna(2, "call", *options, **ASCII)
    ours = Output(folder / "o", "", "Zoë")
    assert list(pysam.VariantFile(str(ours["vcf.gz"])).header.samples) == ["Zoë"]
    assert vcf_records(ours["vcf.gz"]) == vcf_records(toy.call(2, *inputs)["vcf.gz"])
