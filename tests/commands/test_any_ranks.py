"""The same records on any number of ranks, nodes and chunks."""

import os
import subprocess

import pytest

from benchmarks.concordance import Comparison
from mpirna.report.trace import read_trace
from tests.pipelines import assert_same_records, bam_records, command, thorough, vcf_records

# Regions and shards so small that they end inside genes, and rounds smaller than one block.
TINY = {
    "batch_bytes": 60_000,
    "block_bytes": 20_000,
    "round_bytes": 9_000,
    "run_bytes": 150_000,
    "part_records": 700,
    "duplicate_bucket_records": 1_500,
    "region_records": 3_500,
    "region_stretch": 1.1,
    "shard_cost": 600,
    "fewest_shard_bins": 2,
}
ENGINES = {"native": (), "gatk": ("--prepare", "gatk", "--calling", "exact")}


@pytest.mark.parametrize("engine", ["native", thorough("gatk")])
@pytest.mark.parametrize(
    ("ranks", "chunk_reads", "ranks_per_node"), [thorough(2, 5000, 0), (3, 173, 2), thorough(7, 173, 3)]
)
def test_records_equal_those_of_one_rank(toy, engine, ranks, chunk_reads, ranks_per_node):
    one = toy.call(1, *ENGINES[engine], **TINY)
    many = toy.call(ranks, *ENGINES[engine], "--chunk-reads", chunk_reads, **TINY, ranks_per_node=ranks_per_node)
    assert_same_records(one, many)
    assert one["recal.table"].read_text() == many["recal.table"].read_text()
    assert len({task.rank for task in read_trace(many.folder / "trace.h5") if task.stage == "call"}) > 1


@pytest.mark.parametrize("engine", ["native", thorough("gatk")])
def test_tiny_pieces_cut_through_reads_and_still_give_the_serial_answer(toy, engine):
    ours = toy.call(1, *ENGINES[engine], **TINY)
    records = bam_records(ours["bam"])
    assert records == bam_records(toy.serial / "marked.bam")
    assert any(int(record[1]) & 0x408 == 0x408 for record in records), "no lone read is a duplicate"
    comparison = Comparison.of(toy.serial / "calls.vcf.gz", ours["vcf.gz"])
    assert comparison.union - len(comparison.shared) <= 1
    assert len(comparison.shared) + len(comparison.only_ours) == len(vcf_records(ours["vcf.gz"]))

    edges = [task.name.split()[0].split(":") for task in read_trace(ours.folder / "trace.h5") if task.stage == "call"]
    plain_reads = [(record[2], int(record[3])) for record in records if record[5] == "101M"]
    assert any(
        name == contig and start < int(edge) < start + 101 for contig, edge in edges for name, start in plain_reads
    )


def test_more_threads_than_cores_get_a_warning(toy, tmp_path):
    one_core = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    arguments = [*toy.arguments(tmp_path), "--threads-per-rank", 2, "--stop-after", "align"]
    done = subprocess.run([*one_core, *command(0, *arguments)], capture_output=True, text=True, check=True)
    assert "Warning: 2 threads share 1 core(s)" in done.stderr


def test_threads_and_no_mpirun_change_nothing(toy):
    assert_same_records(toy.call(2), toy.call(0, "--threads-per-rank", 2, "--chunk-reads", 1000))


@pytest.mark.thorough
def test_more_ranks_than_work(public_data):
    fly = public_data["fly"]
    assert_same_records(fly.call(2), fly.call(20))
