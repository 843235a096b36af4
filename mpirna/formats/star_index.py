"""What a STAR index folder says about itself."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mpirna.errors import MpirnaError
from mpirna.formats.genome import Genome, check_index_contigs

LARGE_FILES = ("Genome", "SA", "SAindex")
_NEEDED = (*LARGE_FILES, "genomeParameters.txt", "chrName.txt", "chrLength.txt", "chrStart.txt")
_REBUILD = "Build one with 'mpirna index'."


@dataclass(frozen=True)
class StarIndex:
    folder: Path

    @classmethod
    def checked(cls, folder: Path, genome: Genome, version: str) -> Self:
        """Refuse an index that is incomplete, or made for another genome or STAR version."""
        for name in _NEEDED:
            if not (folder / name).is_file():
                raise MpirnaError(f"{folder}: not a STAR index, as it has no file {name}. {_REBUILD}")
        index = cls(folder.absolute())
        parameters = {line[0]: line[1:] for line in map(str.split, index._lines("genomeParameters.txt")) if line}
        if (found := parameters.get("versionGenome", ["unknown"])[0]) != version:
            raise MpirnaError(f"{folder}: the index has format {found}, but this STAR reads {version}. {_REBUILD}")
        for name, size in zip(LARGE_FILES, parameters.get("genomeFileSizes", []), strict=False):
            if (folder / name).stat().st_size < int(size):
                raise MpirnaError(f"{folder / name}: the file is truncated. Copy or build the index again.")
        contigs = zip(index._lines("chrName.txt"), map(int, index._lines("chrLength.txt")), strict=True)
        check_index_contigs(folder, list(contigs), genome)
        return index

    @property
    def contig_starts(self) -> list[int]:
        return [int(line) for line in self._lines("chrStart.txt")][:-1]

    @property
    def junction_count(self) -> int:
        return len(self._lines("sjdbList.out.tab")) if (self.folder / "sjdbList.out.tab").exists() else 0

    @property
    def gene_ids(self) -> list[str]:
        lines = self._lines("geneInfo.tab") if (self.folder / "geneInfo.tab").exists() else []
        return [line.partition("\t")[0] for line in lines[1:]]

    @property
    def memory_bytes(self) -> int:
        return sum((self.folder / name).stat().st_size for name in LARGE_FILES)

    def drop_large_files(self) -> None:
        """Free the scratch of an index that is in shared memory. STAR still opens the files, but reads neither."""
        for name in ("Genome", "SA"):
            (self.folder / name).write_bytes(b"")

    def _lines(self, name: str) -> list[str]:
        return (self.folder / name).read_text(errors="replace").splitlines()
