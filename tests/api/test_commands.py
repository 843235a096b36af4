"""mpirna.call, mpirna.count and mpirna.open, in this interpreter, in a plain one and in a notebook."""

import ast
import inspect
import signal
import subprocess
import sys

import nbformat
import numpy as np
import pandas as pd
import psutil
import pytest
from jupyter_client.manager import start_new_kernel
from nbclient import NotebookClient
from xopen import xopen

import mpirna
from mpirna.cli import call, count
from mpirna.options.values import options_of
from mpirna.tools.node import shared_memory
from tests.api.stub import STUB, stub_text
from tests.clusters.results import results_in
from tests.pipelines import eventually, refusal, script, thorough, vcf_records
from tests.product.manual import blocks_in
from tests.studies import Counted, write_sheet


def reference_of(data):
    return {"genome": data.genome, "gtf": data.gtf, "index": data.index}


def test_importing_starts_no_mpi():
    code = "import mpirna, sys; mpirna.call, mpirna.count, mpirna.open; sys.exit('mpi4py' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(("function", "command"), [(mpirna.call, call), (mpirna.count, count)])
def test_the_arguments_are_the_commands_options(function, command):
    options = options_of(command.options_class())
    assert inspect.signature(function).parameters.keys() == {"ranks", "launcher", *options}
    assert all(option.metadata["help"] in function.__doc__ for option in options.values())


def test_the_stub_has_todays_signatures():
    stored, current = (ast.dump(ast.parse(text)) for text in (STUB.read_text(), stub_text()))
    is_current = stored == current
    assert is_current, "run: python -m tests.api.stub && ruff format"


@pytest.mark.thorough
def test_a_type_checker_knows_the_arguments(tmp_path):
    lines = ["import mpirna", "mpirna.count(reads=['a'], trim=True).folder.name", "mpirna.count(trim='yes')"]
    (tmp_path / "use.py").write_text("\n".join([*lines, "mpirna.call(velocity=True)"]))
    command = [sys.executable, "-m", "mypy", tmp_path / "use.py"]
    printed = subprocess.run(command, cwd=STUB.parents[1], capture_output=True, text=True).stdout
    assert [line.split(":")[1] for line in printed.splitlines() if ": error:" in line] == ["3", "4"]


def test_count_gives_the_commands_results(plate, tmp_path, capsys):
    (tmp_path / "settings.toml").write_text('keep_bam = true\nmito_contigs = ["chr1"]')
    more = {"params": tmp_path / "settings.toml", "keep_bam": np.False_, "mito_contigs": [], "launcher": ["mpirun"]}
    results = mpirna.count(**reference_of(plate.data), samples=plate.sheet, out=tmp_path / "out", ranks=2, **more)
    expected = plate.count(2)
    assert results_in(results.folder) == results_in(expected.folder)
    assert results.run["ranks"] == 2
    assert results.counts.to_df().T.to_dict() == expected.counts
    assert results.qc.input_reads.to_dict() == {name: int(row["input_reads"]) for name, row in expected.qc.items()}
    assert "of the run done" in capsys.readouterr().out
    assert dict(results.calls) == {}


def test_open_gives_the_calls_and_files(toy):
    run = toy.call(2)
    results = mpirna.open(run.folder)
    calls = results.calls["S"]
    records = [record.rstrip("\n").split("\t") for record in vcf_records(run["vcf.gz"])]
    assert calls[["CHROM", "POS", "QUAL", "S"]].to_numpy().tolist() == [
        [r[0], int(r[1]), float(r[5]), r[9]] for r in records
    ]
    assert results.files["S"]["bam"] == run["bam"]
    with pytest.raises(mpirna.MpirnaError, match=r"has no counts\.h5ad"):
        _ = results.counts
    with pytest.raises(mpirna.MpirnaError, match=r"run\.json is missing"):
        mpirna.open(run.folder / "samples")


def test_open_gives_a_droplet_librarys_cells(library):
    run = library("10x-3p-v3").count(1)
    results = mpirna.open(run.folder)
    assert results.counts.n_obs == results.qc.cells["S"] > 0
    assert results.files["S"]["filtered/matrix.mtx.gz"].exists()


def test_names_stay_text_and_a_failed_sample_has_its_row(plate, tmp_path):
    files = list(plate.samples.values())
    (tmp_path / "cut.fq").write_text("@read\nACGT\n+\nFF")
    sheet = write_sheet(tmp_path / "sheet", [("007", files[0]), ("=1", files[1]), ("NA", ["cut.fq"])])
    with pytest.raises(mpirna.MpirnaError, match=r"cut\.fq"):
        mpirna.count(**reference_of(plate.data), samples=sheet, out=tmp_path / "out", keep_going=True)
    results = mpirna.open(tmp_path / "out")
    assert results.qc.status.to_dict() == {"007": "ok", "=1": "ok", "NA": "failed"}
    assert list(results.counts.obs_names) == list(results.files) == ["007", "=1"]
    assert results.qc.input_reads.isna().tolist() == [False, False, True]


def test_a_failure_raises_the_commands_message(plate, tmp_path):
    arguments = {"genome": tmp_path / "no.fa", "gtf": tmp_path / "no.gtf", "samples": plate.sheet, "out": tmp_path}
    with pytest.raises(mpirna.MpirnaError) as error:
        mpirna.count(**arguments, ranks=2)
    words = [word for name, value in arguments.items() for word in (f"--{name}", value)]
    assert (f"{error.value}\n", error.value.exit_status) == (refusal(0, "count", *words), 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"keep_bams": True}, "Did you mean keep_bam"),
        ({"trim": "no"}, "trim must be true or false"),
        ({"rank": 2}, "Did you mean ranks"),
        ({"fragment_length": (200, 40)}, "as in --fragment-length MEAN,SD"),
        ({"ranks": 0}, "ranks must be"),
        ({"velocity": True}, "--velocity is for droplet libraries"),
        ({"ranks": 2, "launcher": "no-such-mpirun"}, "no-such-mpirun: No such file"),
        ({"ranks": 2, "launcher": "sh -c 'echo no slots; exit 3'"}, "status 3. Its last lines were:\nno slots"),
        ({"strandedness": "https://me:SECRET@host.test/"}, "not 'https://host.test/'"),
    ],
)
def test_what_cannot_start_raises_the_same_exception(arguments, message):
    with pytest.raises(mpirna.MpirnaError, match=message):
        mpirna.count(genome="g", gtf="a", reads="r.fq", out="out", **arguments)


@pytest.mark.thorough
def test_the_notebook_of_the_docs(studies, tmp_path):
    fly = studies["fly"]
    for name, source in {"genome.fa.gz": fly.data.genome, "genes.gtf.gz": fly.data.gtf}.items():
        with xopen(tmp_path / name, "wb") as file:
            file.write(source.read_bytes())
    rows = [(name, files, ("control", "treated")[n // 2]) for n, (name, files) in enumerate(fly.samples.items())]
    write_sheet(tmp_path / "study.csv", rows, ("sample", "fastq_1", "fastq_2", "condition"))
    cells = list(map(nbformat.v4.new_code_cell, blocks_in("docs/scripting.md", "python")))
    notebook = NotebookClient(nbformat.v4.new_notebook(cells=cells), timeout=600).execute(cwd=tmp_path)

    shown = "".join(output.get("text", "") for output in notebook.cells[0].outputs)
    assert "of the run done" in shown
    assert "on 2 ranks" in shown
    assert Counted(tmp_path / "counts", "").counts == fly.count(2).counts
    assert pd.read_csv(tmp_path / "treated_vs_control.csv").pvalue.between(0, 1).sum() > 10


class StalledRun:
    """The code of a run that waits in a user's script, once its index is in shared memory."""

    def __init__(self, plate, folder, ranks):
        self._folder = folder
        self._segments = shared_memory.segments()
        stalling = script(folder / "stall", f"touch {folder}/stalled; exec sleep 600")
        paths = {**reference_of(plate.data), "samples": plate.sheet, "preprocess": stalling}
        paths |= {"out": folder / "out", "scratch": folder / "scratch"}
        self.code = (
            f"import mpirna; mpirna.count(ranks={ranks}, **{ {name: str(path) for name, path in paths.items()} })"
        )

    def wait_under(self, pid):
        assert eventually((self._folder / "stalled").exists)
        self._processes = psutil.Process(pid).children(recursive=True)
        assert "sleep" in [process.name() for process in self._processes]
        assert shared_memory.segments() != self._segments

    def leftovers(self):
        alive = [process for process in self._processes if process.is_running() and process.status() != "zombie"]
        segments = [segment for segment in shared_memory.segments() if segment not in self._segments]
        return [*alive, *segments, *(self._folder / "scratch").glob("*")]


@pytest.mark.parametrize("ranks", [thorough(1), 2])
def test_an_interrupt_in_a_plain_interpreter_leaves_nothing(plate, tmp_path, ranks):
    run = StalledRun(plate, tmp_path, ranks)
    # The tests themselves may run with this signal ignored.
    code = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler); {run.code}"
    python = subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE, text=True)
    run.wait_under(python.pid)
    python.send_signal(signal.SIGINT)
    assert python.communicate(timeout=60)[1].endswith("KeyboardInterrupt\n")
    assert run.leftovers() == []


@pytest.mark.thorough
@pytest.mark.parametrize("is_killed", [False, True])
def test_interrupting_or_killing_a_notebooks_kernel_leaves_nothing(plate, tmp_path, is_killed):
    run = StalledRun(plate, tmp_path, ranks=2)
    manager, client = start_new_kernel()
    try:
        client.execute(run.code)
        run.wait_under(manager.provisioner.pid)
        if is_killed:
            manager.signal_kernel(signal.SIGKILL)
            eventually(lambda: not run.leftovers())
        else:
            manager.interrupt_kernel()
            while (reply := client.get_shell_msg(timeout=60))["msg_type"] != "execute_reply":
                pass
            assert reply["content"]["ename"] == "KeyboardInterrupt"
        assert run.leftovers() == []
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
