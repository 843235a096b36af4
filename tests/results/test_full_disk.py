import subprocess
import sys

from tests.pipelines import command

PROGRAM = """
import errno, shutil, sys
from mpirna.cli import count, main
from mpirna.results.output_folder import OutputFolder

def fill_the_disk_on_the_second_rank(arguments):
    options = count.options_from(arguments)
    with count.open_job(None) as job:
        out = OutputFolder(options, "count", [], [], job)
        if job.world.rank == 1:
            real_usage = shutil.disk_usage
            shutil.disk_usage = lambda path: real_usage(path)._replace(free=0 if path == out.state else 10**12)
            raise OSError(errno.ENOSPC, "No space left on device")

count.main = fill_the_disk_on_the_second_rank
main.run()
"""


def test_any_rank_names_a_full_output_disk(tmp_path):
    arguments = ["count", "--genome", "genome.fa", "--gtf", "genes.gtf", "--reads", "a.fq", "--out", tmp_path / "out"]
    done = subprocess.run(
        command(2, *arguments, program=[sys.executable, "-c", PROGRAM]), capture_output=True, text=True
    )
    assert f"error: {tmp_path}/out/.mpirna: No space left on device. Make room, or choose another --out." in done.stderr
