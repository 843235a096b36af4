import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(("ranks", "blocks"), [(1, 0), (2, 30), (5, 300)])
def test_shuffle_task_queue_and_scatter_lose_and_repeat_nothing(tmp_path, ranks, blocks):
    program = [sys.executable, "-m", "mpi4py", "-m", "tests.parallel.rank_program", tmp_path]
    mpirun = ["mpirun", "-np", str(ranks), "--wdir", Path(__file__).parents[2]]
    result = subprocess.run([*mpirun, *program], capture_output=True, text=True, timeout=300)
    assert (result.returncode, result.stdout) == (0, f"{blocks}\n"), result.stderr


@pytest.mark.thorough
def test_a_shuffle_of_over_2_gib_arrives_whole_in_bounded_memory(tmp_path):
    program = [sys.executable, "-m", "mpi4py", Path(__file__).with_name("large_shuffle.py"), tmp_path]
    result = subprocess.run(["mpirun", "-np", "2", *program], capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    size, peak_memory = map(int, result.stdout.split())
    print(f"{size:,} bytes, with {peak_memory:,} of memory")
    assert size > 2 << 30 > 8 * peak_memory


@pytest.mark.parametrize("way", ["scatter", "collective"])
def test_a_rank_with_half_of_a_message_still_hears_of_a_lost_node(tmp_path, way):
    program = [sys.executable, Path(__file__).with_name("stalled_sender.py"), way, tmp_path / "heard"]
    # Or the receiver would copy the message from the sender's memory by itself.
    mpirun = ["mpirun", "--mca", "btl_vader_single_copy_mechanism", "none", "-np", "2"]
    result = subprocess.run([*mpirun, *program], capture_output=True, text=True, timeout=300)
    assert (tmp_path / "heard").exists(), result.stderr
