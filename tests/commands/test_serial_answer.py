"""mpirna against the stock tools run one after another."""

import json

import pysam
import pytest

from mpirna.report.trace import read_trace
from tests.pipelines import assert_concordant, bam_records, metrics_rows, thorough, vcf_records

NAMES = ["toy", *map(thorough, ["gm12878", "airway", "fly", "yeast"])]


@pytest.fixture(params=NAMES)
def data(request):
    if request.param == "toy":
        return request.getfixturevalue("toy")
    return request.getfixturevalue("public_data")[request.param]


def test_junction_tables_are_byte_identical(data):
    ours = data.call(2)
    assert ours["pass1.SJ.out.tab"].read_bytes() == (data.serial / "_STARpass1/SJ.out.tab").read_bytes()
    assert ours["SJ.out.tab"].read_bytes() == (data.serial / "SJ.out.tab").read_bytes() != b""


def test_alignments_and_duplicate_flags_are_the_same_in_the_same_order(data):
    assert bam_records(data.call(2)["bam"]) == bam_records(data.serial / "marked.bam")


def test_totals_are_the_stock_tools(data):
    ours, after_the_clock_times = data.call(2), slice(4, None)
    theirs = (data.serial / "Log.final.out").read_text().splitlines()
    assert ours["Log.final.out"].read_text().splitlines()[after_the_clock_times] == theirs[after_the_clock_times]
    assert metrics_rows(ours["duplicates.txt"]) == metrics_rows(data.serial / "duplicates.txt") != ""


def test_recalibration_table_is_the_stock_tools_or_skipped_aloud(data):
    ours = data.call(2)
    assert ("BQSR is skipped" in ours.messages) == (not data.known_sites)
    if data.known_sites:
        assert ours["recal.table"].read_text() == (data.serial / "recal.table").read_text()
    else:
        assert not ours["recal.table"].exists()


def test_fast_calls_agree(data):
    assert_concordant(data.serial / "calls.vcf.gz", data.call(2)["vcf.gz"])


@pytest.mark.thorough
def test_stock_preparation_and_exact_calls_agree(data):
    ours = data.call(2, "--prepare", "gatk", "--calling", "exact")
    assert_concordant(data.serial / "calls.vcf.gz", ours["vcf.gz"])
    assert bam_records(ours["bam"]) == bam_records(data.serial / "marked.bam")
    assert metrics_rows(ours["duplicates.txt"]) == metrics_rows(data.serial / "duplicates.txt")
    assert "##mpirnaCalling=exact" in str(pysam.VariantFile(str(ours["vcf.gz"])).header)


@pytest.mark.thorough
def test_filters_are_the_serial_ones(public_data):
    data = public_data["gm12878"]
    theirs, ours = (
        {(fields[0], fields[1]): fields[6] for fields in map(str.split, vcf_records(path))}
        for path in (data.serial / "calls.vcf.gz", data.call(2, "--prepare", "gatk", "--calling", "exact")["vcf.gz"])
    )
    assert {"PASS", "SnpCluster"} <= set(ours.values())
    assert ours == theirs


def test_outputs_are_indexed_and_described(toy):
    ours = toy.call(2)
    with pysam.VariantFile(str(ours["vcf.gz"])) as vcf, pysam.AlignmentFile(str(ours["bam"])) as bam:
        assert list(vcf.header.samples) == ["S"]
        assert "##mpirnaCalling=fast" in str(vcf.header)
        assert sum(len(list(vcf.fetch(contig))) for contig in bam.references) == len(vcf_records(ours["vcf.gz"]))
        assert sum(bam.count(contig) for contig in bam.references) == len(bam_records(ours["bam"]))
    run = json.loads((ours.folder / "run.json").read_text())
    assert (run["format_version"], run["ranks"], run["options"]["prepare"]) == (1, 2, "native")
    assert run["samples"]["S"]["calls"]["count"] == len(vcf_records(ours["vcf.gz"]))
    tasks = read_trace(ours.folder / "trace.h5")
    assert sum(task.size for task in tasks if task.stage == "pass 2") == 8000
    assert all(task.end >= task.start for task in tasks)
    assert sum(task.cpu for task in tasks if task.stage == "call") > 0
    assert "pass 2" in (ours.folder / "logs/mpirna.log").read_text()
    assert "HaplotypeCaller" in (ours.folder / "logs/gatk.log").read_text()
    assert not list(ours.folder.glob(".mpirna/staging*"))
