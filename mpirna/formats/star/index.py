"""What a STAR index folder says about itself."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from mpirna.errors import MpirnaError
from mpirna.formats.arrays import Ints
from mpirna.formats.genome import Genome, check_index_contigs
from mpirna.formats.star.segment import Shape, prefixes_up_to

LARGE_FILES = ("Genome", "SA", "SAindex")
_NEEDED = (*LARGE_FILES, "genomeParameters.txt", "chrName.txt", "chrLength.txt", "chrStart.txt")
_LETTERS = np.frombuffer(b"ACGTN", np.uint8)
_COMPARED_BASES = 200
_MAX_OTHER_BASES = 0.1
"""An index may hold one strain's or person's alleles."""
_DEFAULT_OVERHANG = 100
_POSITION_BITS = 36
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
        if index._share_of_other_bases(genome) > _MAX_OTHER_BASES:
            raise MpirnaError(f"{folder}: its contigs have the genome's names and lengths, but other bases. {_REBUILD}")
        return index

    @property
    def contig_starts(self) -> list[int]:
        return [int(line) for line in self._lines("chrStart.txt")][:-1]

    @property
    def junction_count(self) -> int:
        file = self.folder / "sjdbList.out.tab"
        return file.read_bytes().count(b"\n") if file.exists() else 0

    @property
    def gene_ids(self) -> list[str]:
        lines = self._lines("geneInfo.tab") if (self.folder / "geneInfo.tab").exists() else []
        return [line.partition("\t")[0] for line in lines[1:]]

    def same_genes(self, annotated: Collection[str], fix: str) -> list[str]:
        """Its genes, which must be those."""
        if differing := set(ids := self.gene_ids).symmetric_difference(annotated):
            raise MpirnaError(
                f"{self.folder}: STAR counts the genes of its index, and {len(differing):,} genes, "
                f"such as {min(differing)}, are only there or only in --gtf. {fix}"
            )
        return ids

    @property
    def bin_bits(self) -> int:
        """Each contig is padded to a multiple of two to this power."""
        return int(self._parameters()["genomeChrBinNbits"][0])

    @property
    def memory_bytes(self) -> int:
        return sum((self.folder / name).stat().st_size for name in LARGE_FILES)

    def shape(self) -> Shape | None:
        """None unless it is a plain genome's, with files of the sizes that its parameters give."""
        parameters, bases = self._parameters(), int(self._lines("chrStart.txt")[-1])
        bit = re.search(r"^### GstrandBit (\d+)", "\n".join(self._lines("genomeParameters.txt")), re.MULTILINE)
        if not bit or [parameters.get(name) for name in ("genomeType", "genomeTransformType")] != [["Full"], ["None"]]:
            return None
        sizes = [(self.folder / name).stat().st_size for name in LARGE_FILES]
        overhang, length = (int(parameters[name][0]) for name in ("sjdbOverhang", "genomeSAindexNbases"))
        suffixes = sizes[1] * 8 // (int(bit[1]) + 1)
        shape = Shape(bases, overhang or _DEFAULT_OVERHANG, self.junction_count, suffixes, int(bit[1]), length)
        fits = sizes == [header + size for _, header, _, size in shape.files()]
        return shape if fits and parameters.get("genomeFileSizes") == list(map(str, sizes[:2])) else None

    def has_outer_prefixes(self, shape: Shape) -> bool:
        """Whether the genome has the first two prefixes of each length, and the last."""
        table = np.memmap(self.folder / "SAindex", np.uint8, "r", shape.table_header_bytes)
        lengths = np.array([prefixes_up_to(length) for length in range(shape.prefix_length + 1)])
        absent_bits = (np.concatenate([lengths[:-1], lengths[:-1] + 1, lengths[1:] - 1]) + 1) * shape.table_bits - 1
        return not (table[absent_bits // 8] >> absent_bits % 8 & 1).any()

    def junction_rows(self) -> Ints:
        text = (self.folder / "sjdbInfo.txt").read_text() if self.junction_count else ""
        return np.fromstring(text, np.int64, sep=" ")[2:].reshape(-1, 6)

    def count_lacking(self, introns: Ints, genome: Genome) -> int:
        """Return how many of these rows of (first site, last site) are none of its junctions."""
        rows = self.junction_rows()
        if not len(rows):
            return len(introns)
        contigs = genome.contigs_at(introns[:, 0])
        starts = introns[:, 0] - genome.starts[contigs] + np.array(self.contig_starts)[contigs]
        wanted = (introns[:, 1] - introns[:, 0] << _POSITION_BITS) + starts
        keys = (rows[:, 1] - rows[:, 0] << _POSITION_BITS) + rows[:, 0]
        order = np.argsort(keys)
        keys = keys[order]
        # Of junctions that differ only by a shift within a repeat, STAR keeps one, and notes how far it can shift.
        reach = (rows[:, 3] + rows[:, 4])[order]
        after = np.searchsorted(keys, wanted)
        neighbours = np.clip([after - 1, after], 0, len(keys) - 1)
        return int((np.abs(keys[neighbours] - wanted) > reach[neighbours]).all(axis=0).sum())

    def describe(self, shape: Shape, junction_rows: Ints) -> None:
        """In a folder of links, tell STAR of another index in shared memory."""
        own = {"sjdbOverhang": shape.overhang, "genomeFileSizes": f"{shape.genome_bytes} {shape.suffix_bytes}"}
        lines = [line for line in self._lines("genomeParameters.txt") if line.partition("\t")[0] not in own]
        self._replace("genomeParameters.txt", "\n".join([*lines, *(f"{name}\t{own[name]}" for name in own), ""]))
        rows = "%d\t%d\t%d\t%d\t%d\t%d\n" * len(junction_rows) % tuple(junction_rows.ravel().tolist())
        self._replace("sjdbInfo.txt", f"{shape.junctions}\t{shape.overhang}\n{rows}")
        self.drop_large_files()

    def drop_large_files(self) -> None:
        """Of an index that is in shared memory. STAR still opens the files, but reads neither."""
        for name in ("Genome", "SA"):
            self._replace(name, "")

    def link_from(self, view: Path) -> None:
        """Leave only links to its files in that folder."""
        for file in view.iterdir():
            file.unlink()
        for file in self.folder.iterdir():
            (view / file.name).symlink_to(file.absolute())

    def _replace(self, name: str, text: str) -> None:
        """Without writing through a link."""
        (self.folder / name).unlink(missing_ok=True)
        (self.folder / name).write_text(text)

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
