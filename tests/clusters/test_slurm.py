"""Real SLURM."""

import json
import os
import re
import shlex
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


@pytest.mark.thorough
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


@pytest.mark.thorough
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


OTHER_SITE = {
    "more": "TaskPlugin=task/affinity\nPartitionName=other Nodes=ALL MaxTime=30",
    "node": "CoreSpecCount=1 MemSpecLimit=12000",
}
INTERACTIVE = ["srun", "--ntasks=1", "--mem-per-cpu=100", "--cpu-bind=threads", "--mpi=pmix"]


@pytest.mark.parametrize("launcher", ["srun", thorough("mpirun")])
def test_neither_the_site_nor_an_interactive_job_changes_what_was_asked_for(hosts, jobs, launcher, tmp_path):
    note_cores = f'case "$*" in *LoadAndKeep*) grep Cpus_allowed_list /proc/self/status >> {tmp_path}/cores;; esac'
    star = script(tmp_path / "STAR", f'{note_cores}\nexec STAR "$@"')
    site = {"SBATCH_EXPORT": "NONE", "SBATCH_PARTITION": "other", "SBATCH_ACCOUNT": "theirs", "SBATCH_TIMELIMIT": "1"}
    own = ["--partition=main", "--account=ours", "--time=20", f"--launcher={launcher}", f"--prologue={exported()}"]
    with closing(SlurmCluster(hosts, **OTHER_SITE)) as cluster:
        count = [*jobs.arguments("count"), "--star", star, "--out", "out"]
        done = cluster.run(*INTERACTIVE, MPIRNA, "submit", *own, *count, cwd=tmp_path, **site)
        (job,) = re.findall(r"Submitted job (\d+)", done.stdout) or pytest.fail(done.stderr)
        assert cluster.wait_for(job) == "COMPLETED", log_in(tmp_path)
        asked = [cluster.job(job)[field] for field in ("Partition", "Account", "TimeLimit")]
        assert asked == ["main", "ours", "00:20:00"]
        assert results_in(tmp_path / "out") == jobs.expected("count")
        assert_cores_are_not_shared(tmp_path / "cores")

        # An index asks for all of a node's CPUs, and `call` here for all of its memory.
        build = ["index", "--genome", jobs.toy.genome, "--out", "index"]
        printed = cluster.run(MPIRNA, "submit", "--print", *build, cwd=tmp_path, **site).stdout
        assert {"#SBATCH --cpus-per-task=3", "#SBATCH --time=30"} <= set(printed.splitlines())
        done = cluster.run(MPIRNA, "submit", "--sbatch=--test-only", *jobs.arguments("call"), "--out=c", cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        assert "--mem=4000M" in (tmp_path / "c/logs/mpirna-call.sbatch").read_text()


@pytest.mark.thorough
@pytest.mark.parametrize("export", ["ALL", "NONE"])
def test_a_shipped_script_from_an_interactive_job(hosts, export, tmp_path):
    """Its ranks say where they run, if they have what the script has set."""
    report = f"grep Cpus_allowed_list /proc/self/status >> {tmp_path}/cores"
    (tmp_path / "sitecustomize.py").write_text(f"import os, sys\nif sys.argv[1:2] == ['index']: os.system({report!r})")
    (tmp_path / "g.fa").write_text(">c\n" + "ACGGTCA" * 200)
    modules = exported(PYTHONPATH=str(tmp_path))
    text = (ROOT / "slurm/index.sbatch").read_text().replace("# Load your site's modules here.", modules)
    (tmp_path / "script").write_text(text)
    size = ["--ntasks-per-node=2", "--cpus-per-task=1", "--mem=3G", "--time=10"]
    with closing(SlurmCluster(hosts, **OTHER_SITE)) as cluster:
        words = ["sbatch", "--parsable", *size, "script", "--genome=g.fa", "--out=index"]
        done = cluster.run(*INTERACTIVE, *words, cwd=tmp_path, SBATCH_EXPORT=export)
        assert cluster.wait_for(done.stdout.strip()) == "COMPLETED", log_in(tmp_path)
    assert len((tmp_path / "cores").read_text().splitlines()) == 2
    assert_cores_are_not_shared(tmp_path / "cores")


def exported(**more):
    """A line that stands for a site's modules."""
    needed = {name: value for name, value in os.environ.items() if name.startswith(("OMPI_", "AWS_", "PATH"))}
    needed |= VARIABLES | {"MPIRNA_RECORDS": "/dev/shm/records"} | more
    return shlex.join(["export", *(f"{name}={value}" for name, value in needed.items())])


def assert_cores_are_not_shared(notes):
    places = {line.split()[1] for line in notes.read_text().splitlines()}
    assert len(places) > 1 or not places.pop().isdecimal()
