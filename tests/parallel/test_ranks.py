import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(("ranks", "blocks"), [(1, 0), (2, 30), (5, 300)])
def test_shuffle_task_queue_and_scatter_lose_and_repeat_nothing(tmp_path, ranks, blocks):
    program = [sys.executable, "-m", "mpi4py", Path(__file__).with_name("rank_program.py"), tmp_path]
    result = subprocess.run(["mpirun", "-np", str(ranks), *program], capture_output=True, text=True, timeout=300)
    assert (result.returncode, result.stdout) == (0, f"{blocks}\n"), result.stderr
