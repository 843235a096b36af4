import zipfile
from contextlib import closing

import pytest

from mpirna.errors import MpirnaError
from mpirna.tools.gatk_program import GatkProgram
from mpirna.tools.launcher import Launcher


@pytest.fixture(scope="module")
def launcher():
    with closing(Launcher()) as launcher:
        yield launcher


@pytest.mark.parametrize("named", ["gatk", "gatk-package-4.6.2.0-local.jar", ""])
def test_a_release_is_kept_alive_by_its_launcher_jar_or_folder(gatk, launcher, tmp_path, named):
    installed = GatkProgram.find(str(gatk), None, launcher)
    (tmp_path / "gatk-package-4.6.2.0-local.jar").symlink_to(installed.class_path[0])
    (tmp_path / "gatk").touch(0o755)
    found = GatkProgram.find(str(tmp_path / named), None, launcher)
    assert [jar.resolve() for jar in found.class_path] == [installed.class_path[0].resolve()]
    assert (found.version, found.java) == (installed.version, installed.java)


def test_another_jar_is_refused(launcher, tmp_path):
    zipfile.ZipFile(tmp_path / "picard.jar", "w").close()
    with pytest.raises(MpirnaError, match="not a GATK 4 jar"):
        GatkProgram.find(str(tmp_path / "picard.jar"), None, launcher)


def test_an_old_java_is_refused(gatk, launcher, tmp_path):
    (tmp_path / "java").write_text("#!/bin/sh\necho '    java.specification.version = 1.8'\n")
    (tmp_path / "java").chmod(0o755)
    with pytest.raises(MpirnaError, match=r"Java 1\.8, too old"):
        GatkProgram.find(str(gatk), str(tmp_path / "java"), launcher)
