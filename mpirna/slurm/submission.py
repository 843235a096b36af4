"""From a command and its inputs to the scripts of its jobs: one, or with a missing index two."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mpirna.errors import Problems
from mpirna.formats.remote.locations import check_is_folder_address, is_remote, with_secrets
from mpirna.formats.samples.sheet import SampleEntry
from mpirna.formats.state.markers import digest_of
from mpirna.inputs.entries import read_entries
from mpirna.options.call import CallOptions
from mpirna.options.common import GenomeOptions, ReadOptions
from mpirna.options.flags import flag, positive, size, spelled, switch
from mpirna.options.settings import flag_settings
from mpirna.runtime.memory import GIB, GZIP_RATIO, estimated_index_bytes
from mpirna.slurm.commands import NodeKind, minutes_in, smallest_node
from mpirna.slurm.script import script_text
from mpirna.slurm.sizing import Size, Work, size_of_build, size_of_run
from mpirna.tools.aligner import index_files

USUAL_NODE = NodeKind(20, 128 * GIB, 0)
_PARTITION_OPTION = re.compile(r"(?:-p|--partition)[= ]*(\S+)")


def slurm_time(text: str) -> int:
    if minutes_in(text) < 1:
        raise ValueError(text)
    return minutes_in(text)


@dataclass(kw_only=True)
class LaunchOptions:
    launcher: str = flag(str.lower, None, "what starts the ranks (default: srun)", "srun", choices=["srun", "mpirun"])
    mpi: str = flag(str, "TYPE", "srun's --mpi (default: pmix)", "pmix")
    max_requeues: int = flag(int, "N", "how often the job may start again (default: 10)", 10)


@dataclass(kw_only=True)
class SubmitOptions(LaunchOptions):
    account: str | None = flag(str, "NAME", "as for sbatch")
    partition: str | None = flag(str, "NAME", "as for sbatch")
    time: int | None = flag(slurm_time, "TIME", "as for sbatch (default: from the inputs)")
    nodes: int | None = flag(positive, "N", "(default: from the inputs)")
    cores_per_node: int | None = flag(positive, "N", "(default: from sinfo, or else 20)")
    memory_per_node: int | None = flag(size, "SIZE", "the most that a node has (default: from sinfo, or else 128G)")
    sbatch: list[str] | None = flag(str, "OPTION", "another option for sbatch; repeatable", action="append")
    prologue: list[str] | None = flag(str, "LINE", "such as 'module load star'; repeatable", action="append")
    site: Path | None = flag(Path, "FILE", "these flags as 'name = value' lines (default: $MPIRNA_SITE)")
    print: bool = switch("print the scripts, and submit nothing")


def scripts_for(command: str, words: Sequence[str], options: GenomeOptions, site: SubmitOptions) -> dict[str, str]:
    """By command, in the order in which they must run."""
    check_is_folder_address("--out", options.out)
    problems = Problems()
    entries = read_entries(options, problems) if isinstance(options, ReadOptions) else []
    problems.raise_any()
    node = smallest_node(_partition_of(site)) or USUAL_NODE
    node = node._replace(cores=site.cores_per_node or node.cores, memory=site.memory_per_node or node.memory)
    aligner, scripts = getattr(options, "aligner", "star"), {}
    work = _work_of(command, options, entries, aligner)
    if not isinstance(options, ReadOptions):
        return {command: _script(command, words, size_of_build(work, node), node, site)}
    if all(entry.is_aligned for entry in entries):
        work = replace(work, index_bytes=0)
    else:
        reference = flag_settings(options, lambda options: (options.genome, options.gtf, options.extra_fasta))
        index = (
            options.index or (options.index_cache or options.local_out / "index") / f"{aligner}-{digest_of(reference)}"
        )
        if files := (list(index.glob("*")) if is_remote(index) else index_files(index)):
            work = replace(work, index_bytes=sum(file.stat().st_size for file in files))
        else:
            build = ["--aligner", aligner, f"--out={index}", *_reference_flags(options, aligner)]
            scripts["index"] = _script("index", build, size_of_build(work, node), node, replace(site, time=None))
        words = words if options.index else [*words, f"--index={index}"]
    return scripts | {command: _script(command, words, size_of_run(work, node, site.nodes), node, site)}


def _partition_of(site: SubmitOptions) -> str | None:
    """The one that sbatch will choose."""
    named = [found[1] for option in site.sbatch or [] if (found := _PARTITION_OPTION.fullmatch(option.strip()))]
    return named[-1] if named else site.partition or os.environ.get("SBATCH_PARTITION")


def _work_of(command: str, options: GenomeOptions, entries: Sequence[SampleEntry], aligner: str) -> Work:
    bases = _plain_bytes(options.genome)
    index_bytes = estimated_index_bytes(aligner, bases)
    sizes = [
        math.ceil(sum(_plain_bytes(file) for file in entry.files if file not in entry.archived) / GZIP_RATIO)
        for entry in entries
    ]
    is_call = isinstance(options, CallOptions)
    kind = "exact call" if isinstance(options, CallOptions) and options.calling == "exact" else command
    has_jvms = is_call or getattr(options, "rna_metrics", False)
    threads, team_nodes = getattr(options, "threads_per_rank", 1), getattr(options, "team_nodes", None)
    is_pooled = getattr(options, "junctions", "") == "pooled"
    return Work(kind, sizes, bases, index_bytes, has_jvms, threads, team_nodes, is_pooled)


def _plain_bytes(path: Path) -> int:
    """Roughly."""
    with path.open("rb") as file:
        is_text = file.read(1) in b">@"
    return int(path.stat().st_size * (1 if is_text else GZIP_RATIO))


def _reference_flags(options: GenomeOptions, aligner: str) -> list[str]:
    names = ("genome", "gtf", "scratch", aligner.replace("-", "_"))
    flags = [f"{spelled(name)}={with_secrets(value)}" for name in names if (value := getattr(options, name))]
    extras = [with_secrets(path.absolute()) for path in options.extra_fasta or []]
    return [*flags, "--extra-fasta", *extras] if extras else flags


def _script(command: str, words: Sequence[str], wanted: Size, node: NodeKind, site: SubmitOptions) -> str:
    # SLURM refuses --tmp where it has not been told of the nodes' disks.
    scratch = f"{math.ceil(wanted.scratch / 2**20)}M" if node.scratch >= wanted.scratch else None
    settings = {"account": site.account, "partition": site.partition, "tmp": scratch}
    launch = [f"--launcher={site.launcher}", f"--mpi={site.mpi}", f"--max-requeues={site.max_requeues}"]
    wanted = replace(wanted, minutes=site.time or wanted.minutes)
    return script_text(
        f"mpirna-{command}", wanted, settings, site.sbatch or [], site.prologue or [], [*launch, command, *words]
    )
