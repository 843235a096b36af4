"""How STAR finds the index that the ranks fill and patch, and when they cannot."""

import os
import subprocess

import pytest

from mpirna.index.segment import HUGE_PAGE
from tests.pipelines import Output, bam_records, command, mpirna, refusal, script


def aligning(toy, tmp_path, star):
    return [*toy.arguments(tmp_path / "out"), "--stop-after", "align", "--star", script(tmp_path / "STAR", star)]


def test_an_untested_star_inserts_the_junctions_itself(toy, tmp_path):
    star = 'if [ "$1" = --help ]; then STAR --help | sed s/version=2.7.10b/version=2.7.99z/; else exec STAR "$@"; fi'
    ours = Output(tmp_path / "out", mpirna(2, *aligning(toy, tmp_path, star)).stderr)
    assert "STAR inserts the junctions (--insertion star)" in ours.messages and "this is 2.7.99z" in ours.messages
    assert "send index" in ours.stages()
    assert bam_records(ours["bam"]) == bam_records(toy.call(2)["bam"])


@pytest.mark.skipif(os.geteuid() != 0, reason="left out: only root can make a namespace")
def test_a_star_that_cannot_see_the_segment_is_refused(toy, tmp_path):
    message = refusal(2, *aligning(toy, tmp_path, 'exec unshare --ipc STAR "$@"'))
    assert "did not find the index in System V shared memory" in message


def test_a_low_limit_on_addresses_leaves_the_insertion_to_star(toy, tmp_path):
    arguments = command(2, *toy.arguments(tmp_path), "--stop-after", "align")
    done = subprocess.run(["prlimit", f"--as={7 << 30}", *arguments], capture_output=True, text=True)
    assert done.returncode == 0 and "'ulimit -v' is low" in done.stderr, done.stderr


def test_star_attaches_the_index_at_the_start_of_a_huge_page(toy, tmp_path):
    look = f"for p in /proc/[0-9]*; do [ $p/cwd -ef . ] && grep -s SYSV $p/maps >>{tmp_path}/maps; done"
    watch = f"while [ -e /proc/$! ]; do {look}; done"
    mpirna(2, *aligning(toy, tmp_path, f'STAR "$@" & {watch}; wait $!'))
    spans = {line.split()[0] for line in (tmp_path / "maps").read_text().splitlines()}
    edges = [[int(edge, 16) for edge in span.split("-")] for span in spans]
    assert {start % HUGE_PAGE for start, stop in edges if stop - start >= HUGE_PAGE} == {0}
