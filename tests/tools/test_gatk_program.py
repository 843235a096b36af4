import json
import zipfile
from contextlib import closing

import pytest

from mpirna.cli.main import main
from mpirna.errors import MpirnaError
from mpirna.tools.gatk import pairhmm
from mpirna.tools.gatk.jvm import Jvm
from mpirna.tools.gatk.program import GatkProgram
from mpirna.tools.launcher import Launcher
from tests.pipelines import assert_concordant, bam_records, mpirna, refusal, run_stock, script


@pytest.fixture(scope="module")
def launcher():
    with closing(Launcher()) as launcher:
        yield launcher


@pytest.mark.parametrize("named", ["gatk", "gatk-package-4.6.2.0-local.jar", ""])
def test_a_release_is_kept_alive_by_its_launcher_jar_or_folder(launcher, tmp_path, named):
    installed = GatkProgram.find(None, None, launcher)
    (tmp_path / "gatk-package-4.6.2.0-local.jar").symlink_to(installed.class_path[0])
    (tmp_path / "gatk").touch(0o755)
    found = GatkProgram.find(str(tmp_path / named), None, launcher)
    assert [jar.resolve() for jar in found.class_path] == [installed.class_path[0].resolve()]
    assert (found.version, found.java) == (installed.version, installed.java)


def test_another_jar_is_refused(launcher, tmp_path):
    zipfile.ZipFile(tmp_path / "picard.jar", "w").close()
    with pytest.raises(MpirnaError, match="not a GATK 4 jar"):
        GatkProgram.find(str(tmp_path / "picard.jar"), None, launcher)


def test_an_old_java_is_refused(launcher, tmp_path):
    (tmp_path / "java").write_text("#!/bin/sh\necho '    java.specification.version = 1.8'\n")
    (tmp_path / "java").chmod(0o755)
    with pytest.raises(MpirnaError, match=r"Java 1\.8, too old"):
        GatkProgram.find(None, str(tmp_path / "java"), launcher)


def test_an_old_gatk_is_named_before_its_old_java(launcher, tmp_path):
    with zipfile.ZipFile(tmp_path / "old.jar", "w") as jar:
        jar.writestr("org/broadinstitute/hellbender/Main.class", "")
        jar.writestr("META-INF/MANIFEST.MF", "Implementation-Version: 4.2.6.1\n")
    java = script(tmp_path / "java", "echo '    java.specification.version = 1.8'")
    for gatk in (tmp_path / "old.jar", script(tmp_path / "wrapper", "echo '(GATK) v4.2.6.1'")):
        with pytest.raises(MpirnaError, match=r"is GATK 4\.2\.6\.1, and mpirna needs 4\.5"):
            GatkProgram.find(str(gatk), str(java), launcher)


def broken_wrapper(folder, otherwise='echo "$1 is not a valid command"; exit 2'):
    return script(folder / "wrapper", f'[ "$1" = --version ] && echo "(GATK) v4.6.2.0" && exit\n{otherwise}')


def test_a_wrapper_that_works_elsewhere_fails_the_trial(launcher, tmp_path):
    program = GatkProgram.find(str(broken_wrapper(tmp_path, "true")), None, launcher)
    with pytest.raises(MpirnaError, match="wrote nothing"):
        launcher.wait(Jvm(program, launcher, tmp_path, tmp_path / "log", 1).start_trial())


@pytest.mark.parametrize(
    "command", ["doctor", "call", *(pytest.param(name, marks=pytest.mark.thorough) for name in ("count", "dry run"))]
)
def test_a_wrapper_without_java_options_fails_in_the_checks(toy, tmp_path, command):
    inputs = ["--genome", toy.genome, "--gtf", toy.gtf, "--reads", *toy.reads, "--out", tmp_path / "out"]
    arguments = {
        "doctor": ["doctor"],
        "call": ["call", *inputs],
        "count": ["count", *inputs, "--rna-metrics"],
        "dry run": ["call", *inputs, "--dry-run"],
    }
    done = mpirna(0, *arguments[command], "--gatk", broken_wrapper(tmp_path), check=False)
    assert done.returncode == 1
    assert "A wrapper must take --java-options" in done.stdout + done.stderr
    assert "Building" not in done.stderr


@pytest.mark.thorough
@pytest.mark.parametrize("options", [[], ["--dry-run"]])
def test_a_jvm_that_cannot_start_fails_the_trial(toy, tmp_path, options):
    arguments = [*toy.arguments(tmp_path / "out"), *options]
    assert "fails on a trial task" in refusal(2, *arguments, MPIRNA_JAVA_OPTIONS="-XX:+NoSuchOption")


@pytest.mark.thorough
def test_a_release_zip_is_unpacked_under_a_prefix_and_runs(launcher, tmp_path):
    """The release is made of Maven's jars: the main one, whose manifest then names the others."""
    first, *others = GatkProgram.find(None, None, launcher).class_path
    class_path = "Class-Path: " + "\n  ".join(jar.as_uri() for jar in others)
    with zipfile.ZipFile(first) as source, zipfile.ZipFile(tmp_path / "local.jar", "w") as jar:
        for name in source.namelist():
            is_manifest = name == "META-INF/MANIFEST.MF"
            jar.writestr(name, f"Implementation-Version: 4.9.9.9\n{class_path}\n" if is_manifest else source.read(name))
    with zipfile.ZipFile(tmp_path / "gatk.zip", "w") as release:
        release.write(tmp_path / "local.jar", "../gatk-4.9.9.9/gatk-package-4.9.9.9-local.jar")
    command = main(["install-gatk", "--zip", str(tmp_path / "gatk.zip"), "--prefix", str(tmp_path / "site tools")])
    assert command == tmp_path / "site tools/gatk-4.9.9.9/gatk"
    assert GatkProgram.find(str(command), None, launcher).version == "4.9.9.9"
    assert "v4.9.9.9" in run_stock(command, "--version")
    with pytest.raises(MpirnaError, match="no gatk-package"):
        main(["install-gatk", "--zip", str(tmp_path / "local.jar"), "--prefix", str(tmp_path)])


@pytest.mark.thorough
def test_the_oldest_supported_gatk_gives_the_serial_answer(toy, pytestconfig):
    command = main(["install-gatk", "--release", "4.5.0.0", "--prefix", str(pytestconfig.cache.mkdir("oldest-gatk"))])
    ours = toy.call(2, "--gatk", command, "--prepare", "gatk", "--calling", "exact")
    run = json.loads((ours.folder / "run.json").read_text())
    assert run["tools"]["GATK"] == "4.5.0.0"
    assert [pairhmm.is_ours(name) for name in run["samples"]["S"]["calls"]["pair_hmm"]] == [True]
    assert bam_records(ours["bam"]) == bam_records(toy.serial / "marked.bam")
    assert_concordant(toy.serial / "calls.vcf.gz", ours["vcf.gz"])
