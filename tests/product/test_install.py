"""The guide's commands install mpirna away from the checkout. Root runs them as the user nobody."""

import configparser
import importlib.metadata
import json
import os
import pwd
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import platformdirs
import pytest

from mpirna.tools.gatk import pairhmm
from mpirna.tools.gatk.install import installed_command
from tests.pipelines import ROOT, run_stock, vcf_records
from tests.product.manual import INSTALL_COMMANDS

# Optimising the kernels would double the test's time.
QUICK_BUILD = {"CFLAGS": "-O0 -g0"}


@pytest.fixture
def home():
    """pytest's own folders are closed to other users."""
    with tempfile.TemporaryDirectory() as folder:
        if (gatk := installed_command().parent).exists():
            shutil.copytree(gatk, Path(folder, ".cache/mpirna", gatk.name))
        yield Path(folder)


def package_from(source, home):
    """What pip is given."""
    for name in run_stock("git", "ls-files", cwd=ROOT).splitlines():
        (home / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, home / "source" / name)
    if source == "git":
        author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
        for words in (["init"], ["add", "."], [*author, "commit", "--message", "All"]):
            run_stock("git", *words, cwd=home / "source")
        return f"git+{(home / 'source').as_uri()}"
    run_stock(sys.executable, "-m", "build", f"--{source}", "--outdir", home / "dist", home / "source", **QUICK_BUILD)
    shutil.rmtree(home / "source")
    return next((home / "dist").iterdir())


def run_as_a_user(script, home, **variables):
    path, user = os.environ["PATH"], {}
    if os.getuid() == 0:
        nobody = pwd.getpwnam("nobody")
        run_stock("chown", "-R", f"{nobody.pw_uid}:{nobody.pw_gid}", home)
        path, user = os.defpath, {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
    left_out = ("PYTHON", "XDG_", "OMPI_ALLOW", "MPIRNA_JAVA_OPTIONS")
    own = {name: value for name, value in os.environ.items() if not name.startswith(left_out)}
    own |= {"HOME": str(home), "TMPDIR": str(home), "PATH": path} | QUICK_BUILD | variables
    done = subprocess.run(["bash", "-ec", script], cwd=home, env=own, capture_output=True, text=True, **user)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
@pytest.mark.thorough
def test_the_demo_passes_under_open_mpi_and_mpich(home, source):
    printed = run_as_a_user(
        INSTALL_COMMANDS.replace("pip install .", f"pip install {package_from(source, home)}"), home
    )
    found, planted = map(int, re.search(r"Found (\d+) of the (\d+) variants", printed).groups())
    assert found > planted / 2 > 20
    run = json.loads((home / "mpirna-demo/run.json").read_text())
    assert [pairhmm.is_ours(name) for name in run["samples"]["demo"]["calls"]["pair_hmm"]] == [True]

    # Debian gives MPICH's library another name than the one that mpi4py's wheel asks for.
    (home / "libmpi.so.12").symlink_to(Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"), "libmpich.so.12"))
    variables = {"LD_LIBRARY_PATH": str(home), "MPI4PY_MPIABI": "mpich"}
    run_as_a_user("mpiexec.mpich -np 2 mpirna-env/bin/mpirna demo --out mpich", home, **variables)
    assert re.search(r'"mpi": "MPICH.*"ranks": 2', (home / "mpich/run.json").read_text(), re.DOTALL)
    runs = [home / "mpirna-demo", home / "mpich"]
    assert len({"".join(vcf_records(run / "samples/demo/demo.vcf.gz")) for run in runs}) == 1
    assert len({(run / "plate/counts.csv").read_text() for run in runs}) == 1


def lowest_versions():
    """A constraint for each dependency that names the lowest release that setup.cfg allows."""
    config = configparser.ConfigParser()
    config.read(ROOT / "setup.cfg")
    return config["options"]["install_requires"].replace(">=", "==")


@pytest.mark.thorough
@pytest.mark.parametrize(("python", "takes_lowest"), [("3.11", False), ("3.11", True), ("3.14", False)])
def test_the_demo_runs_on_the_oldest_and_newest_python_and_the_lowest_dependencies(home, python, takes_lowest):
    run_stock("micromamba", "create", "--yes", "--prefix", home / "python", "-c", "conda-forge", f"python={python}")
    (home / "lowest.txt").write_text(lowest_versions() if takes_lowest else "")
    commands = INSTALL_COMMANDS.replace("python3 -m venv", "python/bin/python -m venv")
    commands = commands.replace("pip install .", f"pip install --requirement lowest.txt {package_from('git', home)}")
    printed = run_as_a_user(f"{commands}\npython --version", home)
    assert f"Python {python}." in printed
    found, planted = map(int, re.search(r"Found (\d+) of the (\d+) variants", printed).groups())
    assert found > planted / 2 > 20
    assert re.search(r"Counted \d\d,\d{3} pairs in \d+ genes of 24 cells", printed)


def test_every_package_that_is_imported_is_declared():
    sources = "".join(path.read_text() for path in (ROOT / "mpirna").rglob("*.py"))
    modules = set(re.findall(r"^ *(?:from|import) (\w+)(?=[\w.]*(?: import| as|$))", sources, re.MULTILINE))
    # botocore comes with s3fs, and compression with Python 3.14.
    modules -= {*sys.stdlib_module_names, "mpirna", "botocore", "compression"}
    declared = (ROOT / "setup.cfg").read_text().partition("\ndev =")[0].lower().replace("_", "-")
    providers = importlib.metadata.packages_distributions()
    assert len(modules) > 10
    assert [
        module
        for module in modules
        if not any(f"    {name.lower().replace('_', '-')}>=" in declared for name in providers[module])
    ] == []


def test_setup_can_start_maven_before_pip_has_finished(tmp_path):
    """Only platformdirs is installed by then. Maven is kept out of reach, so the step ends at once."""
    module = re.search(r"start GATK .* -m (\S+)", (ROOT / "bin/setup").read_text())[1]
    (tmp_path / "platformdirs").symlink_to(Path(platformdirs.__file__).parent)
    variables = dict.fromkeys(["PATH", "PYTHONPATH", "XDG_CACHE_HOME"], str(tmp_path))
    done = subprocess.run([sys.executable, "-S", "-m", module], cwd=ROOT, env=variables, capture_output=True, text=True)
    assert (done.returncode, done.stderr.partition(".")[0]) == (1, "Maven (mvn) is not on PATH")


@pytest.mark.thorough
def test_the_quick_start_installs_little_and_compiles_only_what_changed(home):
    package_from("git", home)
    checkout = home / "source"

    def run(script):
        return run_as_a_user(f"cd source; {script}", home)

    def kernels():
        return {path: path.stat().st_mtime_ns for path in checkout.glob("mpirna/**/*.so")}

    assert "variants planted" in run("bin/demo")
    assert run("git status --porcelain") == ""
    assert not re.search("pytest|HTSeq|s3fs", run(".venv/bin/pip list"), re.IGNORECASE)

    before, source = kernels(), min(checkout.glob("mpirna/**/*.pyx"))
    source.with_name("_moved.so").touch()
    source.write_text(source.read_text() + "\n")
    run("bin/setup; .venv/bin/python -c 'import HTSeq, s3fs'")
    assert [path.name.partition(".")[0] for path, time in kernels().items() if before.get(path) != time] == [
        source.stem
    ]

    source.write_text("def broken(:\n")
    printed = run("if bin/setup --demo 2>&1; then exit 1; fi")
    assert f"{source.name}:1:" in printed
    assert "failed: kernels" in printed
    assert "pip:" not in printed
