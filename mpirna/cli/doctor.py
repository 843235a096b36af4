"""Check the MPI library, the tools and the limits of this machine or, under a launcher, of every node."""

import operator
import os
import re
import shutil
import socket
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from mpirna.cli.parsing import parse
from mpirna.cli.ranks import open_job
from mpirna.errors import MpirnaError
from mpirna.options.flags import flag
from mpirna.parallel.environment import launched_ranks
from mpirna.tools.fastp import Fastp
from mpirna.tools.gatk.jvm import Jvm
from mpirna.tools.gatk.program import GatkProgram
from mpirna.tools.launcher import Launcher
from mpirna.tools.node import shared_memory
from mpirna.tools.node.machine import is_in_memory, memory_limit, scratch_base
from mpirna.tools.plugins import Setup, Tool, installed, load_plugin
from mpirna.tools.star import StarProgram

if TYPE_CHECKING:
    from mpirna.runtime.job import Job

HUMAN_INDEX_BYTES = 32 << 30
SLOWEST_INFINIBAND = 2e9
"""The lowest speed that is expected of InfiniBand, in bytes a second."""
_PAGE_BYTES = 4096
"""The unit of kernel.shmall."""
_FELL_BACK = ", too slow for this node's InfiniBand. MPI may have fallen back to TCP: see docs/clusters.md"


class Finding(NamedTuple):
    """The result of one check, which is one line of the output. Its verdict is "ok", "SLOW" or "FAILED"."""

    verdict: str
    subject: str
    text: str

    def __str__(self) -> str:
        return f"{self.verdict:8}{self.subject}: {self.text}"


@dataclass
class DoctorOptions:
    """The flags of `mpirna doctor`."""

    star: str | None = flag(str, "PATH", "the STAR program to check")
    gatk: str | None = flag(str, "PATH", "GATK's launcher or jar")
    java: str | None = flag(str, "PATH", "the Java to check")
    scratch: Path | None = flag(Path, "DIR", "the scratch folder to check")


def main(arguments: Sequence[str]) -> None:
    options = parse(DoctorOptions, "doctor", __doc__, arguments)
    if launched_ranks() == 1:
        with closing(Launcher()) as launcher:
            findings = _examine(options, launcher)
        print("\n".join(map(str, findings)))
    else:
        with open_job(options.scratch) as job:
            findings = _examine_all_nodes(options, job)
            job.world.once(lambda: print("\n".join(map(str, findings)), flush=True))
    failed = [finding.subject for finding in findings if finding.verdict == "FAILED"]
    if failed:
        raise MpirnaError(f"mpirna cannot run until this is fixed: {', '.join(failed)}.")


def _examine(options: DoctorOptions, launcher: Launcher) -> list[Finding]:
    """Run all checks on this machine. Each check returns a description of what it found, or raises MpirnaError."""
    checks: dict[str, Callable[[], str]] = {
        "MPI": lambda: _mpi(launcher),
        "STAR": lambda: _star(options, launcher),
        "GATK": lambda: _gatk(options, launcher),
        "fastp": lambda: _optional(Fastp, "fastp", "--trim", launcher),
        "Shared memory": _shared_memory,
        "Memory": _memory,
        "Scratch": lambda: _scratch(scratch_base(options.scratch)),
    }
    for kind in ("aligner", "counter"):
        for name in installed(kind):
            if name != "star":
                checks[f"{name} ({kind})"] = partial(_plugin, kind, name, launcher)

    findings = []
    for name, check in checks.items():
        try:
            findings.append(Finding("ok", name, check()))
        except MpirnaError as error:
            findings.append(Finding("FAILED", name, str(error)))
    return findings


def _examine_all_nodes(options: DoctorOptions, job: "Job") -> list[Finding]:
    """Run the checks on every node, and measure the network from the first node to each other one. Collective."""
    from mpirna.parallel.bandwidth import bytes_per_second

    world = job.world
    this_node = [(socket.gethostname(), _examine(options, job.launcher))] if world.node.is_first else []
    nodes = world.combine(this_node, operator.add)
    hosts: list[str] = []
    findings: list[Finding] = []
    for host, node_findings in nodes:
        hosts.append(host)
        for finding in node_findings:
            findings.append(finding._replace(subject=f"{host}: {finding.subject}"))

    has_infiniband = any(Path("/sys/class/infiniband").glob("*"))
    for other_node, speed in bytes_per_second(world).items():
        is_slow = has_infiniband and speed < SLOWEST_INFINIBAND
        note = _FELL_BACK if is_slow else ""
        subject = f"Network from {hosts[0]} to {hosts[other_node]}"
        findings.append(Finding("SLOW" if is_slow else "ok", subject, f"{speed / 1e9:.2f} GB/s{note}"))
    return findings


def _mpi(launcher: Launcher) -> str:
    """Describe the MPI library that mpi4py uses, and check that the mpirun on PATH belongs to it."""
    fix = "Load your site's MPI module, or install one (Debian: apt install openmpi-bin libopenmpi-dev)."
    try:
        from mpirna.parallel.world import library_version
    except (ImportError, RuntimeError) as error:
        raise MpirnaError(f"mpi4py finds no MPI library. {fix}") from error
    library = " ".join(library_version().split())
    mpirun = shutil.which("mpirun")
    if not mpirun:
        return f"{library}. There is no mpirun on PATH: start ranks with srun --mpi=pmix."
    mpirun_version = launcher.ask("mpirun", [mpirun, "--version"])
    mpirun_is_open_mpi = bool(re.search("Open MPI|OpenRTE", mpirun_version))
    library_is_open_mpi = "Open MPI" in library
    if mpirun_is_open_mpi != library_is_open_mpi:
        raise MpirnaError(f"mpi4py uses {library}, but {mpirun} is another MPI's. Put the matching one first on PATH.")
    return f"{library}, started by {mpirun}"


def _star(options: DoctorOptions, launcher: Launcher) -> str:
    """Find STAR, and describe it."""
    star = StarProgram.find(options.star, launcher)
    return f"{star.version} at {star.path}"


def _gatk(options: DoctorOptions, launcher: Launcher) -> str:
    """Find GATK, check that it starts, and describe it."""
    gatk = GatkProgram.find(options.gatk, options.java, launcher)
    base = _nearest_folder(scratch_base(options.scratch))
    # Scratch that cannot be written is a finding of its own, so this check then uses the system's temporary folder.
    parent = base if os.access(base, os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="mpirna-", dir=parent) as folder:
        jvm = Jvm(gatk, launcher, Path(folder), Path(folder, "gatk.log"), threads=1)
        launcher.wait(jvm.start_trial())
        jvm.stop()
    if gatk.java:
        return f"{gatk.version} at {gatk.path}, kept alive on Java {gatk.java.version}"
    return f"{gatk.version} at {gatk.path}, a wrapper that starts anew for every task. Naming its jar is faster."


def _plugin(kind: str, name: str, launcher: Launcher) -> str:
    """Describe an installed aligner or counter."""
    return _optional(lambda setup: load_plugin(kind, name)(setup), name, "'mpirna count' with it", launcher)


def _optional(make: Callable[[Setup], Tool], name: str, use: str, launcher: Launcher) -> str:
    """Describe a tool that only some runs need, so that its absence is no failure. `use` names those runs."""
    try:
        tool = make(Setup(name, launcher, Path(), Path(os.devnull)))
        return f"{tool.version} at {tool.path}"
    except MpirnaError as error:
        return f"not usable, which matters only to {use}: {error}"


def _shared_memory() -> str:
    """Describe whether the kernel allows enough shared memory for a human index."""
    if shared_memory.is_allowed(HUMAN_INDEX_BYTES):
        return "the kernel's limits allow a human index"
    advised_bytes = 2 * HUMAN_INDEX_BYTES
    return (
        "a human index is not allowed, so with one each node runs a single STAR with all its cores. To allow it, "
        f"as root: sysctl kernel.shmmax={advised_bytes} kernel.shmall={advised_bytes // _PAGE_BYTES}"
    )


def _memory() -> str:
    """Describe the memory that a job may use here."""
    total = memory_limit() / 2**30
    return f"{total:.0f} GiB. A node needs the index's size (32 GiB for human), and up to 3 GiB for each rank."


def _nearest_folder(path: Path) -> Path:
    """Return the path if it is a folder, or else its nearest parent that exists."""
    return next(folder for folder in (path.absolute(), *path.absolute().parents) if folder.is_dir())


def _scratch(base: Path) -> str:
    """Check that scratch can be written, and describe its free space."""
    folder = _nearest_folder(base)
    if not os.access(folder, os.W_OK):
        raise MpirnaError(f"{folder} cannot be written. Choose another --scratch.")
    in_memory = ", on a tmpfs, which counts as memory" if is_in_memory(folder) else ""
    return f"{shutil.disk_usage(folder).free / 2**30:.0f} GiB free in {base}{in_memory}"
