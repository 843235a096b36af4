"""The scripts of a command's jobs. There is one job, or two if the index has to be built first."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mpirna.errors import Problems
from mpirna.formats.remote.locations import check_is_folder_address, with_secrets
from mpirna.formats.samples.sheet import SampleEntry
from mpirna.formats.state.markers import digest_of
from mpirna.inputs.entries import read_entries
from mpirna.options.call import CallOptions
from mpirna.options.common import GenomeOptions, ReadOptions
from mpirna.options.flags import flag, flag_name, positive, size, switch
from mpirna.options.settings import flag_settings
from mpirna.runtime.memory import GIB, GZIP_RATIO, estimated_index_bytes
from mpirna.slurm.commands import NodeKind, minutes_in, smallest_node
from mpirna.slurm.script import script_text
from mpirna.slurm.sizing import Size, Work, size_of_build, size_of_run
from mpirna.tools.aligner import index_files

USUAL_NODE = NodeKind(20, 128 * GIB, 0)
"""The node that is assumed where there is no sinfo to ask."""
_PARTITION_OPTION = re.compile(r"(?:-p|--partition)[= ]*(\S+)")


def slurm_time(text: str) -> int:
    """Parse the value of --time into minutes, of which there must be at least one."""
    if minutes_in(text) < 1:
        raise ValueError(text)
    return minutes_in(text)


@dataclass(kw_only=True)
class LaunchOptions:
    """The flags of `mpirna launch`."""

    launcher: str = flag(str.lower, None, "what starts the ranks (default: srun)", "srun", choices=["srun", "mpirun"])
    mpi: str = flag(str, "TYPE", "srun's --mpi (default: pmix)", "pmix")
    max_requeues: int = flag(int, "N", "how often the job may start again (default: 10)", 10)


@dataclass(kw_only=True)
class SubmitOptions(LaunchOptions):
    """The flags of `mpirna submit`, which describe the cluster."""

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
    """Return each job's script under its command's name, in the order in which the jobs must run.

    `words` are the command's arguments, and `options` are those arguments parsed.
    """
    check_is_folder_address("--out", options.out)
    problems = Problems()
    entries = read_entries(options, problems) if isinstance(options, ReadOptions) else []
    problems.raise_any()

    node = smallest_node(_partition_of(site)) or USUAL_NODE
    node = node._replace(cores=site.cores_per_node or node.cores, memory=site.memory_per_node or node.memory)
    aligner = getattr(options, "aligner", "star")
    work = _work_of(command, options, entries, aligner)
    if not isinstance(options, ReadOptions):
        return {command: _script(command, words, size_of_build(work, node), node, site)}

    scripts: dict[str, str] = {}
    if all(entry.is_aligned for entry in entries):
        work = replace(work, index_bytes=0)
    else:
        index = _index_folder(options, aligner)
        files = index_files(index)
        if files:
            work = replace(work, index_bytes=sum(file.stat().st_size for file in files))
        else:
            build_words = ["--aligner", aligner, f"--out={index}", *_reference_flags(options, aligner)]
            # The user's --time is for the run, and not for the build.
            build_site = replace(site, time=None)
            scripts["index"] = _script("index", build_words, size_of_build(work, node), node, build_site)
        if not options.index:
            words = [*words, f"--index={index}"]
    scripts[command] = _script(command, words, size_of_run(work, node, site.nodes), node, site)
    return scripts


def _index_folder(options: ReadOptions, aligner: str) -> Path:
    """Return the user's index, or else a folder in the index cache whose name comes from the reference's files."""
    reference = flag_settings(options, lambda options: (options.genome, options.gtf, options.extra_fasta))
    if options.index:
        return options.index
    cache = options.index_cache or options.local_out / "index"
    return cache / f"{aligner}-{digest_of(reference)}"


def _partition_of(site: SubmitOptions) -> str | None:
    """Return the partition that sbatch will choose, or None for the default one. The last one in --sbatch wins."""
    for option in reversed(site.sbatch or []):
        match = _PARTITION_OPTION.fullmatch(option.strip())
        if match:
            return match[1]
    return site.partition or os.environ.get("SBATCH_PARTITION")


def _work_of(command: str, options: GenomeOptions, entries: Sequence[SampleEntry], aligner: str) -> Work:
    """Return the facts that size a job, from the options and the sizes of the input files."""
    bases = _plain_bytes(options.genome)
    index_bytes = estimated_index_bytes(aligner, bases)
    # The rates are for gzip FASTQ, so each sample's size is taken as if it were compressed.
    sizes: list[int] = []
    for entry in entries:
        plain_bytes = sum(_plain_bytes(file) for file in entry.files if file not in entry.archived)
        sizes.append(math.ceil(plain_bytes / GZIP_RATIO))

    is_call = isinstance(options, CallOptions)
    kind = "exact call" if isinstance(options, CallOptions) and options.calling == "exact" else command
    has_jvms = is_call or getattr(options, "rna_metrics", False)
    threads = getattr(options, "threads_per_rank", 1)
    team_nodes = getattr(options, "team_nodes", None)
    is_pooled = getattr(options, "junctions", "") == "pooled"
    return Work(kind, sizes, bases, index_bytes, has_jvms, threads, team_nodes, is_pooled)


def _plain_bytes(path: Path) -> int:
    """Estimate a file's size without compression. One that starts as FASTA or FASTQ does is taken to have none."""
    with path.open("rb") as file:
        is_text = file.read(1) in b">@"
    return int(path.stat().st_size * (1 if is_text else GZIP_RATIO))


def _reference_flags(options: GenomeOptions, aligner: str) -> list[str]:
    """Return the words that give `mpirna index` the run's reference, scratch and aligner program."""
    flags: list[str] = []
    for name in ("genome", "gtf", "scratch", aligner.replace("-", "_")):
        value = getattr(options, name)
        if value:
            flags.append(f"{flag_name(name)}={with_secrets(value)}")
    if options.extra_fasta:
        flags.append("--extra-fasta")
        flags.extend(with_secrets(path.absolute()) for path in options.extra_fasta)
    return flags


def _script(command: str, words: Sequence[str], wanted: Size, node: NodeKind, site: SubmitOptions) -> str:
    """Return the script of one job of the `wanted` size, with the site's settings."""
    # SLURM refuses --tmp where it has not been told of the nodes' disks.
    scratch = f"{math.ceil(wanted.scratch / 2**20)}M" if node.scratch >= wanted.scratch else None
    settings = {"account": site.account, "partition": site.partition, "tmp": scratch}
    launch = [f"--launcher={site.launcher}", f"--mpi={site.mpi}", f"--max-requeues={site.max_requeues}"]
    wanted = replace(wanted, minutes=site.time or wanted.minutes)
    return script_text(
        f"mpirna-{command}", wanted, settings, site.sbatch or [], site.prologue or [], [*launch, command, *words]
    )
