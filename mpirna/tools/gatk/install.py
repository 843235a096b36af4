"""Installing GATK from its makers' Maven artifact, or from a release that the user brings."""

import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

import platformdirs

from mpirna.errors import MpirnaError, UsageError

VERSION = "4.6.2.0"
_MAX_QUOTED_CHARACTERS = 1500
_RELEASE_JAR = re.compile(r"(?:.*/)?(?P<name>gatk-package-(?P<version>[\w.-]+)-local\.jar)")

# The excluded modules serve Spark's file formats, and some of them are not published where GATK is. Spark's bridge
# from log4j 1 can be newer than GATK's log4j 2, as in 4.5.0.0, and Picard's tools then crash if it comes first.
_PROJECT = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>mpirna</groupId><artifactId>install-gatk</artifactId><version>1</version>
  <dependencies><dependency>
    <groupId>org.broadinstitute</groupId><artifactId>gatk</artifactId><version>@VERSION@</version>
    <exclusions>
      <exclusion><groupId>org.apache.orc</groupId><artifactId>*</artifactId></exclusion>
      <exclusion><groupId>com.fasterxml.jackson.module</groupId><artifactId>*</artifactId></exclusion>
      <exclusion><groupId>org.apache.logging.log4j</groupId><artifactId>log4j-1.2-api</artifactId></exclusion>
    </exclusions>
  </dependency></dependencies>
</project>
"""

_COMMAND = """#!/usr/bin/env bash
# usage: gatk [--java-options "OPTIONS"] TOOL ARGUMENTS
here=$(dirname "$(readlink -f "$0")")
options=()
if [ "$1" = --java-options ]; then
    read -ra options <<<"$2"
    shift 2
fi
exec "${MPIRNA_JAVA:-java}" -Dsamjdk.use_async_io_write_samtools=true -Dsamjdk.compression_level=2 \\
    "${options[@]}" -cp "@CLASS_PATH@" org.broadinstitute.hellbender.Main "$@"
"""


def installed_command() -> Path:
    """Return the `gatk` command in the user's cache: the default version's, or else the latest there.

    If there is none, return the path that the default version's would have.
    """
    default = _folder_for(None, VERSION) / "gatk"
    if default.exists():
        return default
    cache = default.parents[1]
    return max(cache.glob("gatk-*/gatk"), default=default)


def install_gatk(prefix: Path | None = None, version: str = VERSION) -> Path:
    """Fetch GATK with Maven into `prefix` or the user's cache, unless it is there. Return its `gatk` command."""
    if not re.fullmatch(r"4(\.\d+){3}", version):
        raise UsageError(f"--release {version}: not a version of GATK 4, such as {VERSION}.")

    def fetch(folder: Path) -> None:
        if not shutil.which("mvn"):
            raise MpirnaError("Maven (mvn) is not on PATH. Install it (Debian: apt install maven), or use --zip.")
        (folder.parent / "pom.xml").write_text(_PROJECT.replace("@VERSION@", version))
        maven = ["mvn", "--batch-mode", "--quiet", "-Dmaven.repo.local=repository"]
        maven += ["dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=gatk/lib"]
        result = subprocess.run(maven, cwd=folder.parent, capture_output=True, text=True)
        if result.returncode:
            raise MpirnaError(
                f"Maven could not fetch GATK {version}. Check the network, or bring a release for --zip.\n"
                + (result.stdout + result.stderr)[:_MAX_QUOTED_CHARACTERS]
            )

    return _install(_folder_for(prefix, version), fetch, f"$here/lib/gatk-{version}.jar:$here/lib/*")


def unpack_release(release: Path, prefix: Path | None = None) -> Path:
    """Install GATK from the zip file of a release, of which only the jar is taken. Return its `gatk` command."""
    try:
        with zipfile.ZipFile(release) as archive:
            matches = (_RELEASE_JAR.fullmatch(name) for name in archive.namelist())
            jar = next(filter(None, matches), None)
            if not jar:
                raise MpirnaError(f"{release}: it has no gatk-package-VERSION-local.jar. Give a release of GATK 4.")

            def unpack(folder: Path) -> None:
                with archive.open(jar[0]) as source, (folder / jar["name"]).open("wb") as out:
                    shutil.copyfileobj(source, out)

            return _install(_folder_for(prefix, jar["version"]), unpack, f"$here/{jar['name']}")
    except zipfile.BadZipFile as error:
        raise MpirnaError(f"{release}: not a whole zip file ({error}). Copy it again.") from error


def _folder_for(prefix: Path | None, version: str) -> Path:
    return (prefix or platformdirs.user_cache_path("mpirna")).absolute() / f"gatk-{version}"


def _install(folder: Path, fill: Callable[[Path], None], class_path: str) -> Path:
    """Make the folder with a `gatk` command and the jars that `fill` writes, unless it is there. Return the command.

    The folder appears only when it is whole.
    """
    if not (folder / "gatk").exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial.", dir=folder.parent) as work:
            script = Path(work, "gatk", "gatk")
            script.parent.mkdir()
            fill(script.parent)
            script.write_text(_COMMAND.replace("@CLASS_PATH@", class_path))
            script.chmod(0o755)
            script.parent.rename(folder)
    return folder / "gatk"


# bin/setup runs this while pip is still at work, so of other packages this module may import only platformdirs.
if __name__ == "__main__":
    try:
        install_gatk()
    except MpirnaError as failure:
        sys.exit(str(failure))
