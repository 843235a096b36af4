import os
import shlex

import pytest

from mpirna.cli import call
from mpirna.cli.main import main
from mpirna.errors import MpirnaError, UsageError
from mpirna.runtime.memory import GIB
from mpirna.slurm.commands import NodeKind, minutes_in
from mpirna.slurm.site_file import flags_in
from mpirna.slurm.sizing import Work, size_of_run
from tests.pipelines import refusal, script

SITE = "account = lab\nprologue = module load star\nsbatch = --qos=long\n"


@pytest.mark.parametrize(
    ("text", "minutes"),
    [("90", 90), ("1:30", 2), ("2:00:00", 120), ("1-2", 1560), ("1-0:30", 1470), ("1-00:00:01", 1441)],
)
def test_times_as_sbatch_reads_them(text, minutes):
    assert minutes_in(text) == minutes


def test_sizes_for_a_human_genome():
    def size(kind, samples, sample_bytes, memory=128):
        return size_of_run(
            Work(kind, [sample_bytes] * samples, 3 * 10**9, 32 * 10**9, kind != "count"),
            NodeKind(20, memory * GIB, 0),
            None,
        )

    one, nine, plate = size("call", 1, 25 * 10**9), size("call", 9, 25 * 10**9), size("count", 869, 12 * 10**8)
    assert [(run.nodes, run.tasks_per_node) for run in (one, nine, plate)] == [(1, 20), (3, 20), (6, 20)]
    assert plate.memory < one.memory < 64 * GIB < nine.memory <= 128 * GIB
    assert one.scratch > 32 * 10**9 + 25 * 10**9
    cohort = size("call", 500, 5 * 10**9)
    assert cohort.minutes < 16 * 60 and cohort.scratch > 32 * 10**9 + 2 * 5 * 10**9, "each node is a team"
    with pytest.raises(MpirnaError, match="these have 32"):
        size("call", 1, 10**9, memory=32)


@pytest.mark.parametrize(
    "text",
    [
        SITE,
        "\ufeff" + SITE.replace("\n", "\r\n"),
        SITE.replace(" ", "\N{NO-BREAK SPACE}"),
        "[slurm]\n\n# Ours\nAccount: 'lab'  # the group\n  PROLOGUE \"module load star\"\n--sbatch=--qos=long",
    ],
)
def test_site_files_as_people_type_them(text, tmp_path):
    (tmp_path / "site").write_text(text)
    flags = flags_in(tmp_path / "site", ["account", "prologue", "sbatch"])
    assert flags == ["--account=lab", "--prologue=module load star", "--sbatch=--qos=long"]


@pytest.fixture
def printed(tmp_path, capsys, monkeypatch):
    """Away from any cluster."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", "")
    for name, text in {"g.fa": ">c\nACGT\n", "r.fq": "@r\nA\n+\n5\n", "site": SITE, "typo": "acount = lab"}.items():
        (tmp_path / name).write_text(text)

    def submit(*own, more=()):
        main(["submit", "--print", *own, "call", "--genome", "g.fa", "--reads", "r.fq", "--out", "out", *more])
        return capsys.readouterr().out.splitlines()

    return submit


def test_printing_writes_nothing_and_flags_win_over_the_site_file(printed, tmp_path):
    name = "--sample=$(x) 'é' \"y\""
    lines = printed(
        "--site", "site", "--account", "call", "--time=1-0", "--nodes", "3", "--sbatch", "-C ib&new", more=[name]
    )
    run = lines[lines.index("#SBATCH --job-name=mpirna-call") :]
    assert {"#SBATCH --account=call", "#SBATCH --time=1440", "#SBATCH --nodes=3", '#SBATCH -C "ib&new"'} <= set(run)
    assert {"#SBATCH --qos=long", "module load star"} <= set(run)
    assert name in shlex.split(run[-1])
    assert lines[1:3] == ["#SBATCH --job-name=mpirna-index", "#SBATCH --nodes=1"]
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("own", "cause"),
    [
        (["--site", "typo"], "typo, line 1"),
        (["--account", "a\nrm x"], "not one sbatch option"),
        (["--time", "2h"], "--time"),
    ],
)
def test_refusals(printed, own, cause):
    with pytest.raises(UsageError, match=cause):
        printed(*own)


def test_an_srun_that_starts_nothing_and_exits_with_0_is_a_failure(tmp_path):
    script(tmp_path / "srun", "exit 0")
    job = {"SLURM_JOB_ID": "1", "SLURM_JOB_NUM_NODES": "1", "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert "srun ended, but mpirna had not" in refusal(0, "launch", "doctor", **job)
    assert "more than --max-requeues" in refusal(0, "launch", "doctor", **job, SLURM_RESTART_COUNT="11")


def test_the_script_holds_the_settings_of_a_file_and_not_its_name(printed, tmp_path):
    (tmp_path / "settings.toml").write_text('min_depth = 5\ntrim = true\nforce = true\ngenome = "other.fa"')
    words = shlex.split(printed(more=["--params", "settings.toml", "--unset", "trim"])[-1])
    command = words[words.index("call") + 1 : -1]
    assert command == ["--min-depth=5", "--force", "--genome", "g.fa", "--reads", "r.fq", "--out", "out"]


def test_a_requeued_job_does_not_start_afresh_for_a_setting_in_a_file(tmp_path):
    script(tmp_path / "srun", f'case "$*" in *--params*) echo "$@" > {tmp_path}/words;; esac')
    (tmp_path / "settings.toml").write_text('genome = "g"\nreads = "r.fq"\nout = "out"\nforce = true')
    job = {"SLURM_JOB_ID": "1", "SLURM_JOB_NUM_NODES": "1", "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    for restarts, starts_afresh in (("0", True), ("1", False)):
        refusal(0, "launch", "call", "--params", tmp_path / "settings.toml", **job, SLURM_RESTART_COUNT=restarts)
        words = (tmp_path / "words").read_text().split()
        assert call.options_from(words[words.index("call") + 1 :]).force == starts_afresh
