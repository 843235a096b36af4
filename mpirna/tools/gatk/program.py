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
    version: str
    library: Path

    @classmethod
    def find(cls, flag_value: str | None, launcher: Launcher) -> Self:
        how = f"Install Java {OLDEST_JAVA} (Debian: apt install openjdk-{OLDEST_JAVA}-jre-headless)"
        path = find_program("java", flag_value, how)
        settings = launcher.ask("java", [path, "-Xmx64m", "-XshowSettings:properties", "-version"])
        properties = dict(re.findall(r"^ +(java\.\S+) = (.*)$", settings, re.MULTILINE))
        version = properties.get("java.specification.version", "0")
        if float(version) < OLDEST_JAVA:
            raise MpirnaError(f"{path} is Java {version}, too old for GATK. {how}, or name it with --java.")
        return cls(properties["java.version"], Path(properties["java.home"], "lib", "server", "libjvm.so"))


@dataclass(frozen=True)
class GatkProgram:
    path: Path
    version: str
    class_path: list[Path]
    java: Java | None
    """None for a wrapper that hides its jar, which has to be started for every task."""

    @classmethod
    def find(cls, flag_value: str | None, java_flag_value: str | None, launcher: Launcher) -> Self:
        path = chosen_path("gatk", flag_value) or installed_command()
        if not path.exists():
            raise MpirnaError(
                "GATK is not installed. Run 'mpirna install-gatk', or name yours with --gatk or MPIRNA_GATK."
            )
        if jars := _class_path(path.resolve()):
            # First, since an old GATK comes with an old Java, and a newer Java would not help.
            supported = _supported(path, _jar_version(jars[0]))
            return cls(path, supported, jars, Java.find(java_flag_value, launcher))
        version = re.search(r"\(GATK\) v(\S+)", launcher.ask(str(path), [path, "--version"]))
        if not version:
            raise MpirnaError(f"{path} does not answer --version as GATK 4 does. Name GATK 4 with --gatk.")
        return cls(path, _supported(path, version[1]), [], None)


def _supported(path: Path, version: str) -> str:
    if (found := re.search(r"(\d+)\.(\d+)", version)) and (int(found[1]), int(found[2])) < OLDEST_GATK:
        raise MpirnaError(
            f"{path} is GATK {version}, and mpirna needs 4.5 or later. Run 'mpirna install-gatk', and name what it "
            "installs with --gatk."
        )
    return version


def _class_path(path: Path) -> list[Path]:
    """The jars behind a jar, a release's launcher or folder, or what `install-gatk` made."""
    if path.suffix == ".jar":
        return [path]
    if path.name == "gatk" and (jar := os.environ.get("GATK_LOCAL_JAR")):
        return [Path(jar).absolute()]
    folder = path if path.is_dir() else path.parent
    if release := sorted(folder.glob("gatk-package-*-local.jar")):
        return release[-1:]
    main = sorted(folder.glob("lib/gatk-4.*.jar"))
    return [*main, *sorted(set(folder.glob("lib/*.jar")) - set(main))] if main else []


def _jar_version(jar: Path) -> str:
    try:
        with zipfile.ZipFile(jar) as archive:
            archive.getinfo("org/broadinstitute/hellbender/Main.class")
            manifest = archive.read("META-INF/MANIFEST.MF").decode()
    except (zipfile.BadZipFile, KeyError) as error:
        raise MpirnaError(f"{jar} is not a GATK 4 jar. Name one with --gatk.") from error
    version = re.search(r"Implementation-Version: (\S+)", manifest)
    return version[1] if version else jar.stem
