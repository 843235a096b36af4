"""What a STAR index folder says about itself."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from mpirna.errors import MpirnaError
from mpirna.formats.genome import Genome, check_index_contigs

LARGE_FILES = ("Genome", "SA", "SAindex")
_NEEDED = (*LARGE_FILES, "genomeParameters.txt", "chrName.txt", "chrLength.txt", "chrStart.txt")
_LETTERS = np.frombuffer(b"ACGTN", np.uint8)
_COMPARED_BASES = 200
_MOST_OTHER_BASES = 0.1
"""An index may hold one strain's or person's alleles."""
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
        parameters = index._parameters()
        if (found := parameters.get("versionGenome", ["unknown"])[0]) != version:
            raise MpirnaError(f"{folder}: the index has format {found}, but this STAR reads {version}. {_REBUILD}")
        for name, size in zip(LARGE_FILES, parameters.get("genomeFileSizes", []), strict=False):
            if (folder / name).stat().st_size < int(size):
                raise MpirnaError(f"{folder / name}: the file is truncated. Copy or build the index again.")
        contigs = zip(index._lines("chrName.txt"), map(int, index._lines("chrLength.txt")), strict=True)
        check_index_contigs(folder, list(contigs), genome)
        if index._share_of_other_bases(genome) > _MOST_OTHER_BASES:
            raise MpirnaError(f"{folder}: its contigs have the genome's names and lengths, but other bases. {_REBUILD}")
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
    def bin_bits(self) -> int:
        """Each contig is padded to a multiple of two to this power."""
        return int(self._parameters()["genomeChrBinNbits"][0])

    @property
    def memory_bytes(self) -> int:
        return sum((self.folder / name).stat().st_size for name in LARGE_FILES)

    def drop_large_files(self) -> None:
        """Free the scratch of an index that is in shared memory. STAR still opens the files, but reads neither."""
        for name in ("Genome", "SA"):
            (self.folder / name).write_bytes(b"")

    def _share_of_other_bases(self, genome: Genome) -> float:
        """At evenly spread places where neither has an N."""
        ends = np.cumsum(genome.lengths)
        places = np.linspace(0, ends[-1] - 1, _COMPARED_BASES).astype(np.int64)
        contigs = np.searchsorted(ends, places, side="right")
        positions = places - (ends - genome.lengths)[contigs]
        codes = np.memmap(self.folder / "Genome", np.uint8, "r")[np.array(self.contig_starts)[contigs] + positions]
        theirs, ours = _LETTERS.take(codes, mode="clip"), genome.bases[genome.sites(contigs, positions)]
        known = (theirs != ord("N")) & (ours != ord("N"))
        return float((theirs != ours)[known].sum() / max(known.sum(), 1))

    def _parameters(self) -> dict[str, list[str]]:
        return {line[0]: line[1:] for line in map(str.split, self._lines("genomeParameters.txt")) if line}

    def _lines(self, name: str) -> list[str]:
        return (self.folder / name).read_text(errors="replace").splitlines()
