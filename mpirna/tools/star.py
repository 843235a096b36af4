"""STAR: its options, and building, extending and loading its index."""

import ctypes
import math
import re
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import psutil

from mpirna.errors import MpirnaError, UsageError
from mpirna.formats.genome import Genome
from mpirna.formats.star_index import StarIndex
from mpirna.tools import shared_memory
from mpirna.tools.launcher import Launcher
from mpirna.tools.locate import find_program

OLDEST_VERSION = (2, 7, 9)

_OWNED = re.compile(
    r"--(run|genome|sjdb(?!Score)|twopass|readFiles|readMapNumber|parametersFiles|limitIObuffer|limitSjdb|quant"
    r"|solo|chim|var|wasp|outFileName|outTmp|outStd|outBAM|outWig|outReads|outQS|outSJ|outSAM(?!strandField))"
)
_CHUNK_DEPENDENT = {"BySJout": "--outFilterType BySJout", "Random": "--outMultimapperOrder Random"}


def check_extra_arguments(arguments: Sequence[str]) -> None:
    for word in arguments:
        if _OWNED.match(word):
            raise UsageError(f"--star-args: mpirna sets {word} itself or cannot use its output. Leave it out.")
        if option := _CHUNK_DEPENDENT.get(word.rpartition("=")[2]):
            raise UsageError(f"--star-args: with {option} alignments would depend on chunking. Leave it out.")


@dataclass(frozen=True)
class StarProgram:
    path: Path
    version: str
    index_version: str

    @classmethod
    def find(cls, flag_value: str | None, launcher: Launcher) -> Self:
        path = find_program("STAR", flag_value, "Install it (Debian: apt install rna-star)")
        usage = launcher.ask("STAR", [path, "--help"])
        version = re.search(r"STAR version=((\d+)\.(\d+)\.(\d+)\S*)", usage)
        index_version = re.search(r"^versionGenome\s+(\S+)", usage, re.MULTILINE)
        if not version or not index_version or tuple(map(int, version.groups()[1:])) < OLDEST_VERSION:
            raise MpirnaError(f"{path} is not STAR 2.7.9a or later. Name a newer one with --star.")
        return cls(path, version[1], index_version[1])


def size_parameters(genome: Genome, read_length: int) -> list[str]:
    """The values that STAR's manual gives for small genomes and for many scaffolds."""
    total = int(genome.lengths.sum())
    prefix_length = min(14, max(1, int(math.log2(total) / 2 - 1)))
    bin_bits = min(18, int(math.log2(max(total / len(genome.names), read_length))))
    return ["--genomeSAindexNbases", str(prefix_length), "--genomeChrBinNbits", str(bin_bits)]


@dataclass(frozen=True)
class Star:
    """STAR runs in a folder of its own and gets relative paths, since it splits its arguments at spaces."""

    program: StarProgram
    launcher: Launcher
    scratch: Path
    log: Path
    extra_arguments: Sequence[str] = ()

    def work_folder(self, **links: Path) -> Path:
        folder = Path(tempfile.mkdtemp(prefix="star-", dir=self.scratch))
        for name, target in links.items():
            (folder / name).symlink_to(target.absolute())
        return folder

    def build_index(
        self, genome: Genome, gtf: Path | None, read_length: int, out: Path, cores: Collection[int]
    ) -> None:
        arguments = ["--runMode", "genomeGenerate", "--genomeFastaFiles", "genome.fa"]
        arguments += ["--limitGenomeGenerateRAM", str(int(psutil.virtual_memory().available * 0.8))]
        folder = self.work_folder(index=out)
        (folder / "genome.fa").symlink_to(genome.fasta)
        if gtf:
            (folder / "genes.gtf").symlink_to(gtf)
            arguments += ["--sjdbGTFfile", "genes.gtf", "--sjdbOverhang", str(read_length - 1)]
        self._run([*arguments, *size_parameters(genome, read_length)], folder, cores)

    def insert_junctions(self, base: StarIndex, table: Path, out: Path, cores: Collection[int]) -> None:
        """Write to `out` the index that STAR's own two-pass mode builds in memory."""
        folder = self.work_folder(index=base.folder, junctions=table)
        limit = base.junction_count + table.read_bytes().count(b"\n") + 1
        arguments = ["--sjdbFileChrStartEnd", "junctions", "--sjdbInsertSave", "All"]
        arguments += [
            "--limitSjdbInsertNsj",
            str(limit),
            "--readFilesIn",
            "/dev/null",
            "--outSAMtype",
            "None",
        ]
        self._run([*arguments, *self.extra_arguments], folder, cores)
        (folder / "_STARgenome").rename(out)

    def private_view(self, index: StarIndex) -> Path:
        """A folder of links to the index whose shared memory keys nobody else uses."""
        while True:
            folder = Path(tempfile.mkdtemp(prefix="index-", dir=self.scratch))
            if not shared_memory.ids_of(segment_keys(folder)):
                break
        for file in index.folder.iterdir():
            (folder / file.name).symlink_to(file.absolute())
        return folder

    def load_index(self, view: Path) -> None:
        self._run(["--genomeLoad", "LoadAndExit", "--outSAMtype", "None"], self.work_folder(index=view), ())

    def _run(self, arguments: Sequence[str], folder: Path, cores: Collection[int]) -> None:
        command = [
            str(self.program.path),
            "--genomeDir",
            "index",
            "--runThreadN",
            str(len(cores) or 1),
            *arguments,
        ]
        self.launcher.run("STAR", command, self.log, cwd=folder, cores=cores)


def segment_keys(index_folder: Path) -> list[int]:
    """STAR keys the index by its folder's inode, and a counter of its users by the next number."""
    inode = index_folder.stat().st_ino
    return [ctypes.c_int32(inode).value, ctypes.c_int32(inode + 1).value]
