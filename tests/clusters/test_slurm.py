"""Real SLURM."""

import json
import re
import shutil
from contextlib import closing

import pytest

from tests.clusters.hosts import NAMES
from tests.clusters.results import SMALL_STEPS, results_in
from tests.clusters.slurm_cluster import SlurmCluster
from tests.pipelines import MPIRNA, ROOT, eventually, script, thorough

VARIABLES = {"MPIRNA": str(MPIRNA), "MPIRNA_LIMITS": json.dumps(SMALL_STEPS | {"beat_seconds": 0.3})}


@pytest.fixture
def cluster(hosts):
    with closing(SlurmCluster(hosts)) as made:
        yield made


def sbatch(cluster, folder, command, *arguments, tasks=2, options=(), **variables):
    size = ["--nodes=1", f"--ntasks-per-node={tasks}", "--cpus-per-task=1", "--mem=12G", "--time=60", *options]
    words = ["sbatch", "--parsable", *size, ROOT / f"slurm/{command}.sbatch", *arguments]
    done = cluster.run(*words, cwd=folder, **VARIABLES | variables)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def log_in(folder):
    return "".join(path.read_text() for path in sorted(folder.glob("mpirna-*.log")))


def assert_nodes_are_clean(hosts):
    assert not [*hosts.segments(NAMES[0]), *hosts.seen_from_outside(hosts.scratch).iterdir()]


def test_the_shipped_scripts_with_both_launchers(cluster, jobs, hosts, tmp_path):
    toy, index = jobs.toy, tmp_path / "index"
    build = sbatch(cluster, tmp_path, "index", "--genome", toy.genome, "--gtf", toy.gtf, "--out", index, tasks=1)
    assert cluster.wait_for(build) == "COMPLETED", log_in(tmp_path)
    for command, launcher in [("call", "srun"), ("count", "mpirun")]:
        arguments = [*jobs.arguments(command), "--index", index, "--out", command, "--scratch", hosts.scratch]
        job = sbatch(cluster, tmp_path, *arguments, MPIRNA_LAUNCHER=launcher)
        assert cluster.wait_for(job) == "COMPLETED", log_in(tmp_path)
        assert results_in(tmp_path / command) == jobs.expected(command)
        assert json.loads((tmp_path / command / "run.json").read_text())["ranks"] == 2
    assert_nodes_are_clean(hosts)


@pytest.mark.parametrize("command", [thorough("call"), "count"])
def test_submit_builds_a_missing_index_first_and_keeps_text_as_text(cluster, jobs, command, tmp_path):
    folder = tmp_path / "a b, 'c' $(touch x) é"
    folder.mkdir()
    genome = shutil.copy(jobs.toy.genome, folder)
    (tmp_path / "site").write_text(f"# Our cluster\npartition = main\nprologue = echo loaded >> {tmp_path}/modules\n")
    arguments = [word for word in jobs.arguments(command) if word not in ("--index", jobs.toy.index)]
    own = [
        "--site",
        tmp_path / "site",
        "--sbatch",
        "--comment=for the liver",
        "--launcher",
        "srun" if command == "count" else "mpirun",
    ]
    done = cluster.run(
        MPIRNA, "submit", *own, *arguments, "--genome", genome, "--out", folder / "out", cwd=folder, **VARIABLES
    )
    build, run = re.findall(r"Submitted job (\d+)", done.stdout) or pytest.fail(done.stderr)
    assert (cluster.wait_for(build), cluster.wait_for(run)) == ("COMPLETED", "COMPLETED"), log_in(folder)
    assert results_in(folder / "out") == jobs.expected(command)
    assert (tmp_path / "modules").read_text() == "loaded\n" * 2
    assert "Comment=for the liver" in cluster.run("scontrol", "show", "job", run).stdout
    assert not (folder / "x").exists()


def test_a_job_goes_on_after_preemption_and_after_the_warning_of_its_time_limit(cluster, jobs, hosts, tmp_path):
    """STAR is held up in one pass of each start, so that the job is stopped with its index loaded."""
    early = '" "*BAM_Unsorted* | "1 "*BAM_Unsorted*'
    hold = f'case "$SLURM_RESTART_COUNT $*" in {early}) touch {tmp_path}/held; sleep 300;; esac'
    star = script(tmp_path / "STAR", f'{hold}\nexec STAR "$@"')
    job = sbatch(
        cluster,
        tmp_path,
        *jobs.arguments("call"),
        "--star",
        star,
        "--out",
        "out",
        "--scratch",
        hosts.scratch,
        "--force",
    )
    for interruption in (["scontrol", "requeue", job], ["scancel", "--batch", "--signal=USR1", job]):
        assert eventually(lambda: cluster.hurry(job) and (tmp_path / "held").exists(), 200, 0.5), log_in(tmp_path)
        assert cluster.run(*interruption).returncode == 0
        assert eventually(lambda: not hosts.segments(NAMES[0]))
        (tmp_path / "held").unlink()
    assert cluster.wait_for(job) == "COMPLETED", log_in(tmp_path)
    assert cluster.job(job)["Restarts"] == "2"
    assert log_in(tmp_path).count("a, pass 1") == 1
    assert results_in(tmp_path / "out") == jobs.expected("call")
    assert_nodes_are_clean(hosts)


@pytest.mark.thorough
def test_slurms_own_time_limit_requeues_a_job_only_so_often(cluster, jobs, hosts, tmp_path):
    star = script(tmp_path / "STAR", 'case "$*" in *LoadAndKeep*) sleep 600;; esac\nexec STAR "$@"')
    own = ["--time", "2", "--max-requeues", "1"]
    arguments = [*jobs.arguments("count"), "--star", star, "--out", "out", "--scratch", hosts.scratch]
    (job,) = re.findall(r"Submitted job (\d+)", cluster.run(MPIRNA, "submit", *own, *arguments, cwd=tmp_path).stdout)
    assert (cluster.wait_for(job), cluster.job(job)["Restarts"]) == ("FAILED", "1"), log_in(tmp_path)
    assert "out of time, and of --max-requeues" in log_in(tmp_path)
    assert_nodes_are_clean(hosts)
