"""The same command redoes only what is unfinished, or what a change affects."""

import json
import os
import shutil
import signal
import subprocess

import psutil
import pytest

from mpirna.report.trace import read_trace
from mpirna.tools.node import shared_memory
from tests.clusters.results import SMALL_STEPS, SmallJobs, results_in
from tests.pipelines import (
    Output,
    command,
    environment,
    eventually,
    mpirna,
    refusal,
    run_once,
    script,
    thorough,
    vcf_records,
)
from tests.studies import Counted, write_sheet

WORK = {"pass 1", "pass 2", "read alignments", "call", "filter", "gather fragments", "align"}


@pytest.fixture(scope="module")
def jobs(toy):
    return SmallJobs(toy)


class Folder:
    """It starts as a copy of a finished run's."""

    def __init__(self, jobs, name, out):
        self._jobs, self._name, self.out = jobs, name, out
        shutil.copytree(run_once(jobs.toy.work, 1, *jobs.arguments(name), limits=SMALL_STEPS)[0], out)

    def run(self, *options, sheet=None, ranks=2):
        """Returns the kinds of work that were done."""
        arguments = [*self._jobs.arguments(self._name, sheet), *options, "--out", self.out]
        self.messages = mpirna(ranks, *arguments, limits=SMALL_STEPS).stderr
        return Output(self.out, "").stages() & WORK


@pytest.mark.thorough
def test_a_changed_option_redoes_only_its_stages_and_says_so(jobs, tmp_path):
    folder, expected = Folder(jobs, "call", tmp_path / "out"), jobs.expected("call")
    assert folder.run("--chunk-reads", 77) == set()
    assert "a, b: finished by an earlier run" in folder.messages
    assert results_in(folder.out) == expected

    assert folder.run("--min-qd", 25, "--strandedness", "reverse") == {"filter"}
    assert {row["strandedness"] for row in Counted(folder.out, "").qc.values()} == {"reverse"}
    assert "a, b: --min-qd changed, so redoing filtering" in folder.messages
    assert any("\tQD\t" in line for line in vcf_records(folder.out / "samples/a/a.vcf.gz"))

    assert folder.run("--gvcf") == {"call", "filter", "read alignments"}
    assert "samples/a/a.g.vcf.gz" in results_in(folder.out)
    assert folder.run() == {"call", "filter", "read alignments"}
    assert results_in(folder.out) == expected

    assert folder.run("--stop-after", "align", "--max-intron", 500) == {"pass 1", "pass 2", "gather fragments"}
    assert not [name for name in results_in(folder.out) if "vcf" in name or "recal" in name]


@pytest.mark.parametrize("name", [thorough("call"), "count"])
def test_changed_rows_redo_only_their_samples_and_force_redoes_all(jobs, name, tmp_path):
    folder = Folder(jobs, name, tmp_path / "out")
    a, b = ([jobs.folder / f"{sample}_{mate}.fq" for mate in (0, 1)] for sample in "ab")
    kept = (folder.out / "samples/a/a.bam").stat()
    sheet = write_sheet(tmp_path / "sheet", [("new", b[:1]), ("a", a), ("b", b[1:])])
    folder.run(sheet=sheet)
    assert "a: finished by an earlier run" in folder.messages
    assert "b: its files changed, so redoing" in folder.messages
    assert (folder.out / "samples/a/a.bam").stat().st_mtime_ns == kept.st_mtime_ns
    tasks = read_trace(folder.out / "trace.h5")
    assert sum(task.size for task in tasks if task.stage in ("pass 1", "align")) == 2000
    assert list(Counted(folder.out, "").counts) == ["new", "a", "b"]

    resumed = results_in(folder.out)
    folder.run("--force", sheet=sheet)
    assert "earlier run" not in folder.messages
    assert (folder.out / "samples/a/a.bam").stat().st_mtime_ns != kept.st_mtime_ns
    assert results_in(folder.out) == resumed


@pytest.mark.parametrize("counter", ["featurecounts", thorough("htseq")])
def test_a_cell_with_unclear_strandedness_is_counted_every_way(jobs, tmp_path, counter):
    (tmp_path / "few.fq").write_text("".join((jobs.folder / "a_0.fq").read_text().splitlines(keepends=True)[:80]))
    rows, header = (
        [("few", ["few.fq"], ""), ("b", [jobs.folder / "b_0.fq"], "")],
        ["sample", "fastq_1", "fastq_2", "strandedness"],
    )
    arguments = [*jobs.arguments("count", tmp_path / "sheet"), "--out", tmp_path / "out"]
    arguments += ["--counter", counter]
    write_sheet(tmp_path / "sheet", rows, header)
    mpirna(0, *arguments)
    before = Counted(tmp_path / "out", "").counts
    write_sheet(tmp_path / "sheet", [(*rows[0][:2], "forward"), rows[1]], header)
    assert "few, b: finished by an earlier run" in mpirna(0, *arguments).stderr
    after = Counted(tmp_path / "out", "").counts
    assert (after["b"], 0 < sum(after["few"].values()) < sum(before["few"].values())) == (before["b"], True)


def test_a_run_killed_among_its_shards_calls_only_the_rest(toy, tmp_path):
    """The step lets four shards through, and then holds the job up."""
    hold = f"echo >> {tmp_path}/shards; [ -e {tmp_path}/free ] || [ $(wc -l < {tmp_path}/shards) -le 4 ] || sleep 300"
    step = script(tmp_path / "step", f'{hold}\ncp "$1" "$2"')
    arguments, limits = [*toy.arguments(tmp_path / "out"), "--region-step", step], {"shard_cost": 600}
    with subprocess.Popen(command(1, *arguments), env=environment(limits), stderr=subprocess.DEVNULL) as job:
        assert eventually(lambda: (tmp_path / "shards").exists() and len((tmp_path / "shards").read_text()) == 5)
        psutil.Process(job.pid).children()[0].kill()
    (tmp_path / "free").touch()
    assert "S: going on with calling, filtering" in mpirna(2, *arguments, limits=limits).stderr
    ours, whole = Output(tmp_path / "out", ""), toy.call(2, "--region-step", step, **limits)
    assert vcf_records(ours["vcf.gz"]) == vcf_records(whole["vcf.gz"])
    calls = [sum(task.stage == "call" for task in read_trace(run.folder / "trace.h5")) for run in (ours, whole)]
    assert calls[0] == calls[1] - 4 > 0
    assert "pass 2" not in ours.stages()


def test_one_job_at_a_time_and_what_a_job_killed_outright_leaves(jobs, tmp_path):
    star = script(
        tmp_path / "STAR", f'case "$*" in *LoadAndKeep*) touch {tmp_path}/held; sleep 300;; esac\nexec STAR "$@"'
    )
    arguments = [*jobs.arguments("count"), "--scratch", tmp_path / "scratch", "--out", tmp_path / "out"]
    limits, records = SMALL_STEPS | {"beat_seconds": 0.3}, {"MPIRNA_RECORDS": str(tmp_path / "records")}
    before = shared_memory.segments()
    with subprocess.Popen(command(0, *arguments, "--star", star), env=environment(limits, **records)) as job:
        assert eventually((tmp_path / "held").exists)
        assert "is writing there" in refusal(0, *arguments, "--force", limits=limits, **records)
        assert "removed nothing" in mpirna(0, "clean", **records).stdout
        (launcher,) = (child for child in psutil.Process(job.pid).children() if child.name() != "orted")
        tools = launcher.children(recursive=True)
        os.kill(job.pid, signal.SIGSTOP)
        launcher.kill()
        job.kill()
    leaked = [segment for segment in shared_memory.segments() if segment not in before]
    assert leaked
    assert all(tool.is_running() for tool in tools)

    # As after the loss of a node, nothing has been cleaned up.
    mpirna(2, *arguments, limits=limits, MPIRNA_RECORDS=str(tmp_path / "other node"))
    assert results_in(tmp_path / "out") == jobs.expected("count")
    assert "it is not from 'mpirna call'" in refusal(0, *jobs.arguments("call"), "--out", tmp_path / "out")

    (record,) = (tmp_path / "records").iterdir()
    fields = json.loads(record.read_text())
    (tmp_path / "scratch/theirs").mkdir()
    record.write_text(json.dumps(fields | {"children": fields["children"] | {str(os.getpid()): "1"}}))
    assert "shared memory segment" in mpirna(0, "clean", **records).stdout
    assert shared_memory.segments() == before
    assert not psutil.wait_procs(tools, timeout=20)[1]
    assert [path.name for path in (tmp_path / "scratch").iterdir()] == ["theirs"]


@pytest.mark.thorough
def test_a_jvm_that_runs_out_of_heap_gets_more_and_short_memory_idles_ranks(jobs, tmp_path):
    options = {"MPIRNA_JAVA_OPTIONS": f"{os.environ['MPIRNA_JAVA_OPTIONS']} -Xmx12m"}
    done = mpirna(3, *jobs.arguments("call"), "--memory", "4.2G", "--out", tmp_path, limits=SMALL_STEPS, **options)
    assert done.stderr.count("ran out of heap, and gets more") == 1
    assert "2 of a node's 3 ranks work, and 1 run GATK at once" in done.stderr
    assert results_in(tmp_path) == jobs.expected("call")
    tasks = read_trace(tmp_path / "trace.h5")
    assert {task.rank for task in tasks if task.stage == "call"} == {0}
    assert {task.rank for task in tasks if task.stage in ("pass 1", "pass 2", "prepare")} == {0, 1}
    assert "needs 3.4" in refusal(3, *jobs.arguments("call"), "--memory", "3G", "--out", tmp_path)
