"""However a sample is cut into lanes, chunks and ranks, its results are the same."""

import random

import pytest

from tests.pipelines import Output, bam_records, mpirna, part, thorough, vcf_records
from tests.studies import Counted, write_sheet

PAIRS = 11_000
"""More than are looked at first."""


@pytest.fixture(scope="module")
def reads(toy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reads")
    for mate, path in enumerate(toy.reads):
        (folder / f"{mate}.gz").write_bytes(path.read_bytes() * 2)
    return [folder / f"{mate}.gz" for mate in (0, 1)]


def random_lanes(name, reads, pairs, rng, folder):
    """Cuts often fall together, which makes empty lanes, or near one another and near the edges."""
    places = [0, 1, rng.randrange(pairs), rng.randrange(pairs), min(10_000, pairs), pairs - 1, pairs]
    edges = [0, *sorted(rng.choices(places, k=rng.randint(2, 5))), pairs]
    return [(name, part(reads, folder, f"{name}.{n}", *edges[n : n + 2])) for n in range(len(edges) - 1)]


def run(command, reference, rows, rng, folder, *options):
    ranks, chunk_reads = rng.randint(1, 3), rng.choice([331, 2500, 5000, 10_000, 50_000])
    sheet = write_sheet(folder / "sheet", rows)
    arguments = [*reference, "--samples", sheet, "--chunk-reads", chunk_reads, "--out", folder / "out", *options]
    mpirna(ranks, command, *arguments, limits={"ranks_per_node": rng.randint(0, 2)})
    return folder / "out"


@pytest.mark.parametrize("seed", [0, *map(thorough, range(1, 5))])
def test_counts_and_qc(toy, plate, reads, seed, tmp_path):
    rng, whole = random.Random(seed), part(reads, tmp_path, "whole", 0, PAIRS)
    empty_first = [("late", part(reads, tmp_path, f"late{n}", 0, n)) for n in (0, PAIRS)]
    rows = [("whole", whole), *empty_first, *random_lanes("cut", reads, PAIRS, rng, tmp_path)]
    ours = Counted(run("count", toy.reference[:6], rows, rng, tmp_path), "")
    assert ours.counts["whole"] == ours.counts["late"] == ours.counts["cut"]
    assert [{**row, "sample": ""} for row in ours.qc.values()] == [{**ours.qc["whole"], "sample": ""}] * 3
    assert (ours.qc["cut"]["input_reads"], sum(ours.counts["cut"].values()) > PAIRS / 2) == (str(PAIRS), True)


@pytest.mark.parametrize("seed", [0, *map(thorough, range(1, 4))])
def test_alignments_and_calls(toy, reads, seed, tmp_path):
    """Without known sites, since each lane is recalibrated apart."""
    rng = random.Random(seed)
    rows = [("whole", part(reads, tmp_path, "whole", 0, 1500)), *random_lanes("cut", reads, 1500, rng, tmp_path)]
    out = run("call", toy.reference[:6], rows, rng, tmp_path, "--gene-counts")
    whole, cut, counted = Output(out, "", "whole"), Output(out, "", "cut"), Counted(out, "")
    assert vcf_records(whole["vcf.gz"]) == vcf_records(cut["vcf.gz"]) != []
    assert [record[:11] for record in bam_records(whole["bam"])] == [record[:11] for record in bam_records(cut["bam"])]
    assert counted.counts["whole"] == counted.counts["cut"]
    assert {**counted.qc["cut"], "sample": "whole"} == counted.qc["whole"]
