"""Check the MPI library, the tools and this machine's limits, and say how to fix what is wrong."""

import os
import re
import shutil
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil

from mpirna.cli.parsing import parse
from mpirna.errors import MpirnaError
from mpirna.tools import shared_memory
from mpirna.tools.gatk_program import GatkProgram
from mpirna.tools.launcher import Launcher
from mpirna.tools.plugins import Setup, installed, load_plugin
from mpirna.tools.star import StarProgram
from mpirna.workflows.flags import flag

HUMAN_INDEX_BYTES = 32 << 30


@dataclass
class DoctorOptions:
    star: str | None = flag(str, "PATH", "the STAR program to check")
    gatk: str | None = flag(str, "PATH", "GATK's launcher or jar")
    java: str | None = flag(str, "PATH", "the Java to check")


def main(arguments: Sequence[str]) -> None:
    options = parse(DoctorOptions, "doctor", __doc__, arguments)
    with closing(Launcher()) as launcher:
        checks: dict[str, Callable[[], str]] = {
            "MPI": lambda: _mpi(launcher),
            "STAR": lambda: _star(options, launcher),
            "GATK": lambda: _gatk(options, launcher),
            "Shared memory": _shared_memory,
            "Memory": _memory,
        }
        for kind in ("aligner", "counter"):
            checks |= {
                f"{name} ({kind})": partial(_plugin, kind, name, launcher) for name in installed(kind) if name != "star"
            }
        failed = []
        for name, check in checks.items():
            try:
                print(f"ok      {name}: {check()}")
            except MpirnaError as error:
                print(f"FAILED  {name}: {error}")
                failed.append(name)
    if failed:
        raise MpirnaError(f"mpirna cannot run until this is fixed: {', '.join(failed)}.")


def _mpi(launcher: Launcher) -> str:
    fix = "Load your site's MPI module, or install one (Debian: apt install openmpi-bin libopenmpi-dev)."
    try:
        from mpirna.parallel.world import library_version
    except (ImportError, RuntimeError) as error:
        raise MpirnaError(f"mpi4py finds no MPI library. {fix}") from error
    library = " ".join(library_version().split())
    if not (mpirun := shutil.which("mpirun")):
        return f"{library}. There is no mpirun on PATH: start ranks with srun --mpi=pmix."
    is_open_mpi = re.search("Open MPI|OpenRTE", launcher.ask("mpirun", [mpirun, "--version"]))
    if bool(is_open_mpi) != ("Open MPI" in library):
        raise MpirnaError(f"mpi4py uses {library}, but {mpirun} is another MPI's. Put the matching one first on PATH.")
    return f"{library}, started by {mpirun}"


def _star(options: DoctorOptions, launcher: Launcher) -> str:
    star = StarProgram.find(options.star, launcher)
    return f"{star.version} at {star.path}"


def _gatk(options: DoctorOptions, launcher: Launcher) -> str:
    gatk = GatkProgram.find(options.gatk, options.java, launcher)
    if gatk.java:
        return f"{gatk.version} at {gatk.path}, kept alive on Java {gatk.java.version}"
    return f"{gatk.version} at {gatk.path}, a wrapper that starts anew for every task. Naming its jar is faster."


def _plugin(kind: str, name: str, launcher: Launcher) -> str:
    """Only a run that chooses it needs it, so its absence is no failure."""
    try:
        tool = load_plugin(kind, name)(Setup(name, launcher, Path(), Path(os.devnull)))
        return f"{tool.version} at {tool.path}"
    except MpirnaError as error:
        return f"not usable, which matters only to 'mpirna count' with it: {error}"


def _shared_memory() -> str:
    if (limit := shared_memory.largest_segment()) >= HUMAN_INDEX_BYTES:
        return "the kernel's limits allow a human index"
    message = (
        f"the kernel allows {limit / 2**30:.1f} GiB, and a human index needs 32. As root: "
        f"sysctl kernel.shmmax={2 * HUMAN_INDEX_BYTES} kernel.shmall={2 * HUMAN_INDEX_BYTES // 4096}"
    )
    if limit < 1 << 30:
        raise MpirnaError(message)
    return message


def _memory() -> str:
    total = psutil.virtual_memory().total / 2**30
    return f"{total:.0f} GiB. A node needs the index's size (32 GiB for human), and up to 3 GiB for each rank."
