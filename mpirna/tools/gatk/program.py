"""Finding GATK, and the Java that can keep it running."""

import os
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mpirna.errors import MpirnaError
from mpirna.tools.gatk.install import installed_command
from mpirna.tools.launcher import Launcher
from mpirna.tools.locate import chosen_path, find_program

OLDEST_JAVA = 17
OLDEST_GATK = (4, 5)


@dataclass(frozen=True)
class Java:
    """An installed Java, with the path of its JVM's shared library."""

    version: str
    library: Path

    @classmethod
    def find(cls, flag_value: str | None, launcher: Launcher) -> Self:
        """Find Java and ask for its version and home. Raise MpirnaError if it is missing or too old."""
        how_to_get = f"Install Java {OLDEST_JAVA} (Debian: apt install openjdk-{OLDEST_JAVA}-jre-headless)"
        path = find_program("java", flag_value, how_to_get)
        settings = launcher.ask("java", [path, "-Xmx64m", "-XshowSettings:properties", "-version"])
        properties = dict(re.findall(r"^ +(java\.\S+) = (.*)$", settings, re.MULTILINE))
        version = properties.get("java.specification.version", "0")
        if float(version) < OLDEST_JAVA:
            raise MpirnaError(f"{path} is Java {version}, too old for GATK. {how_to_get}, or name it with --java.")
        return cls(properties["java.version"], Path(properties["java.home"], "lib", "server", "libjvm.so"))


@dataclass(frozen=True)
class GatkProgram:
    """An installed GATK, as jars or as a wrapper."""

    path: Path
    version: str
    class_path: list[Path]
    java: Java | None
    """The Java that runs the jars. It is None for a wrapper that hides its jar, which is started for every task."""

    @classmethod
    def find(cls, flag_value: str | None, java_flag_value: str | None, launcher: Launcher) -> Self:
        """Find GATK, and Java if GATK's jars can be found. Raise MpirnaError if either is missing or too old."""
        path = chosen_path("gatk", flag_value) or installed_command()
        if not path.exists():
            raise MpirnaError(
                "GATK is not installed. Run 'mpirna install-gatk', or name yours with --gatk or MPIRNA_GATK."
            )
        jars = _class_path(path.resolve())
        if jars:
            # GATK is checked before Java, since an old GATK comes with an old Java, and a newer Java would not help.
            version = _checked_version(path, _jar_version(jars[0]))
            return cls(path, version, jars, Java.find(java_flag_value, launcher))
        answer = launcher.ask(str(path), [path, "--version"])
        found = re.search(r"\(GATK\) v(\S+)", answer)
        if not found:
            raise MpirnaError(f"{path} does not answer --version as GATK 4 does. Name GATK 4 with --gatk.")
        return cls(path, _checked_version(path, found[1]), [], None)


def _checked_version(path: Path, version: str) -> str:
    """Return the version, or raise MpirnaError if it is too old. One without numbers is accepted."""
    found = re.search(r"(\d+)\.(\d+)", version)
    if found and (int(found[1]), int(found[2])) < OLDEST_GATK:
        raise MpirnaError(
            f"{path} is GATK {version}, and mpirna needs 4.5 or later. Run 'mpirna install-gatk', and name what it "
            "installs with --gatk."
        )
    return version


def _class_path(path: Path) -> list[Path]:
    """Return GATK's jars, the main one first, or an empty list for a wrapper that hides them.

    `path` is a jar, a release's launcher or folder, or what `install-gatk` made.
    """
    if path.suffix == ".jar":
        return [path]
    local_jar = os.environ.get("GATK_LOCAL_JAR")
    if path.name == "gatk" and local_jar:
        return [Path(local_jar).absolute()]
    folder = path if path.is_dir() else path.parent
    release_jars = sorted(folder.glob("gatk-package-*-local.jar"))
    if release_jars:
        return release_jars[-1:]
    main_jars = sorted(folder.glob("lib/gatk-4.*.jar"))
    if not main_jars:
        return []
    other_jars = sorted(set(folder.glob("lib/*.jar")) - set(main_jars))
    return [*main_jars, *other_jars]


def _jar_version(jar: Path) -> str:
    """Return the version in a GATK 4 jar's manifest, or else the jar's name. Raise MpirnaError for any other file."""
    try:
        with zipfile.ZipFile(jar) as archive:
            archive.getinfo("org/broadinstitute/hellbender/Main.class")
            manifest = archive.read("META-INF/MANIFEST.MF").decode()
    except (zipfile.BadZipFile, KeyError) as error:
        raise MpirnaError(f"{jar} is not a GATK 4 jar. Name one with --gatk.") from error
    version = re.search(r"Implementation-Version: (\S+)", manifest)
    return version[1] if version else jar.stem
