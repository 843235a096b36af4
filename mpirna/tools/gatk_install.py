"""Installing GATK from its makers' Maven artifact."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import platformdirs

from mpirna.errors import MpirnaError

VERSION = "4.6.2.0"

# The excluded modules serve Spark's file formats, and some of them are not published where GATK is.
_PROJECT = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>mpirna</groupId><artifactId>install-gatk</artifactId><version>1</version>
  <dependencies><dependency>
    <groupId>org.broadinstitute</groupId><artifactId>gatk</artifactId><version>{VERSION}</version>
    <exclusions>
      <exclusion><groupId>org.apache.orc</groupId><artifactId>*</artifactId></exclusion>
      <exclusion><groupId>com.fasterxml.jackson.module</groupId><artifactId>*</artifactId></exclusion>
    </exclusions>
  </dependency></dependencies>
</project>
"""

_COMMAND = f"""#!/usr/bin/env bash
# usage: gatk [--java-options "OPTIONS"] TOOL ARGUMENTS
lib=$(dirname "$(readlink -f "$0")")/lib
options=()
if [ "$1" = --java-options ]; then
    read -ra options <<<"$2"
    shift 2
fi
exec "${{MPIRNA_JAVA:-java}}" -Dsamjdk.use_async_io_write_samtools=true -Dsamjdk.compression_level=2 \\
    "${{options[@]}}" -cp "$lib/gatk-{VERSION}.jar:$lib/*" org.broadinstitute.hellbender.Main "$@"
"""


def installed_command() -> Path:
    """Where `install_gatk` puts the `gatk` command."""
    return platformdirs.user_cache_path("mpirna") / f"gatk-{VERSION}" / "gatk"


def install_gatk() -> Path:
    command = installed_command()
    if command.exists():
        return command
    if not shutil.which("mvn"):
        raise MpirnaError("Maven (mvn) is not on PATH. Install it (Debian: apt install maven).")
    command.parent.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial.", dir=command.parent.parent) as work:
        Path(work, "pom.xml").write_text(_PROJECT)
        maven = ["mvn", "--batch-mode", "--quiet", f"-Dmaven.repo.local={work}/repository"]
        maven += ["dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=gatk/lib"]
        result = subprocess.run(maven, cwd=work, capture_output=True, text=True)
        if result.returncode:
            raise MpirnaError(
                f"Maven could not fetch GATK {VERSION}. Check the network, or name your own GATK with --gatk.\n"
                + (result.stdout + result.stderr)[:1500]
            )
        script = Path(work, "gatk", "gatk")
        script.write_text(_COMMAND)
        script.chmod(0o755)
        script.parent.rename(command.parent)
    return command
