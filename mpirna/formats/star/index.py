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
"""The share of bases that may differ from the genome's, since an index may hold one strain's or person's alleles."""
_DEFAULT_OVERHANG = 100
_JUNCTION_COLUMNS = 6
_POSITION_BITS = 36
"""A junction's sort key has its start in this many low bits, and its length above them."""
_REBUILD = "Build one with 'mpirna index'."


@dataclass(frozen=True)
class StarIndex:
    """A folder that holds a STAR index, or links to the files of one."""

    folder: Path

    @classmethod
    def checked(cls, folder: Path, genome: Genome, version: str) -> Self:
        """Return the index, but refuse one that is incomplete or was made for another genome or STAR version."""
        for name in _NEEDED:
            if not (folder / name).is_file():
                raise MpirnaError(f"{folder}: not a STAR index, as it has no file {name}. {_REBUILD}")
        index = cls(folder.absolute())
        parameters = index._parameters()
        found = parameters.get("versionGenome", ["unknown"])[0]
        if found != version:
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
        """Where each contig starts in STAR's padded genome."""
        return [int(line) for line in self._lines("chrStart.txt")][:-1]

    @property
    def junction_count(self) -> int:
        file = self.folder / "sjdbList.out.tab"
        return file.read_bytes().count(b"\n") if file.exists() else 0

    @property
    def gene_ids(self) -> list[str]:
        lines = self._lines("geneInfo.tab") if (self.folder / "geneInfo.tab").exists() else []
        return [line.partition("\t")[0] for line in lines[1:]]

    def checked_gene_ids(self, annotated: Collection[str], fix: str) -> list[str]:
        """Return the index's gene IDs. If they are not the `annotated` ones, raise an error that ends with `fix`."""
        ids = self.gene_ids
        differing = set(ids).symmetric_difference(annotated)
        if differing:
            raise MpirnaError(
                f"{self.folder}: STAR counts the genes of its index, and {len(differing):,} genes, "
                f"such as {min(differing)}, are only there or only in --gtf. {fix}"
            )
        return ids

    @property
    def bin_bits(self) -> int:
        """STAR's genomeChrBinNbits. Each contig is padded to a multiple of two to this power."""
        return int(self._parameters()["genomeChrBinNbits"][0])

    @property
    def memory_bytes(self) -> int:
        return sum((self.folder / name).stat().st_size for name in LARGE_FILES)

    def shape(self) -> Shape | None:
        """Return the sizes of the index's arrays.

        Return None unless it is the index of a plain genome, and its files have the sizes that its parameters give.
        """
        parameters = self._parameters()
        bases = int(self._lines("chrStart.txt")[-1])
        text = "\n".join(self._lines("genomeParameters.txt"))
        strand_bit_line = re.search(r"^### GstrandBit (\d+)", text, re.MULTILINE)
        is_plain = parameters.get("genomeType") == ["Full"] and parameters.get("genomeTransformType") == ["None"]
        if not strand_bit_line or not is_plain:
            return None

        file_sizes = [(self.folder / name).stat().st_size for name in LARGE_FILES]
        genome_bytes, suffix_bytes, _ = file_sizes
        overhang = int(parameters["sjdbOverhang"][0]) or _DEFAULT_OVERHANG
        prefix_length = int(parameters["genomeSAindexNbases"][0])
        strand_bit = int(strand_bit_line[1])
        suffixes = suffix_bytes * 8 // (strand_bit + 1)
        shape = Shape(bases, overhang, self.junction_count, suffixes, strand_bit, prefix_length)

        expected_sizes = [header_bytes + array_bytes for _, header_bytes, _, array_bytes in shape.files()]
        if file_sizes != expected_sizes:
            return None
        if parameters.get("genomeFileSizes") != [str(genome_bytes), str(suffix_bytes)]:
            return None
        return shape

    def has_outer_prefixes(self, shape: Shape) -> bool:
        """Tell whether the genome has the first two prefixes of each length, and the last."""
        table = np.memmap(self.folder / "SAindex", np.uint8, "r", shape.table_header_bytes)
        edges = np.array([prefixes_up_to(length) for length in range(shape.prefix_length + 1)])
        firsts = edges[:-1]
        lasts = edges[1:] - 1
        entries = np.concatenate([firsts, firsts + 1, lasts])
        # The highest bit of an entry says that its prefix is absent.
        absent_bits = (entries + 1) * shape.table_bits - 1
        is_absent = (table[absent_bits // 8] >> (absent_bits % 8)) & 1
        return not is_absent.any()

    def junction_rows(self) -> Ints:
        """Return the rows of sjdbInfo.txt: each junction's start, end, motif, left shift, right shift and strand."""
        text = (self.folder / "sjdbInfo.txt").read_text() if self.junction_count else ""
        numbers = np.fromstring(text, np.int64, sep=" ")
        # The first line has the number of junctions and the overhang.
        return numbers[2:].reshape(-1, _JUNCTION_COLUMNS)

    def count_lacking(self, introns: Ints, genome: Genome) -> int:
        """Return how many `introns`, which are rows of (first site, last site), are not junctions of the index."""
        rows = self.junction_rows()
        if not len(rows):
            return len(introns)
        contigs = genome.contigs_at(introns[:, 0])
        starts = introns[:, 0] - genome.starts[contigs] + np.array(self.contig_starts)[contigs]
        wanted = ((introns[:, 1] - introns[:, 0]) << _POSITION_BITS) + starts
        keys = ((rows[:, 1] - rows[:, 0]) << _POSITION_BITS) + rows[:, 0]
        order = np.argsort(keys)
        keys = keys[order]
        # Of junctions that differ only by a shift within a repeat, STAR keeps one, and notes how far it can shift.
        reach = (rows[:, 3] + rows[:, 4])[order]
        after = np.searchsorted(keys, wanted)
        neighbours = np.clip([after - 1, after], 0, len(keys) - 1)
        is_out_of_reach = np.abs(keys[neighbours] - wanted) > reach[neighbours]
        return int(is_out_of_reach.all(axis=0).sum())

    def describe(self, shape: Shape, junction_rows: Ints) -> None:
        """Replace files in this folder of links, so that they tell STAR of another index that is in shared memory."""
        changed = {"sjdbOverhang": shape.overhang, "genomeFileSizes": f"{shape.genome_bytes} {shape.suffix_bytes}"}
        lines = [line for line in self._lines("genomeParameters.txt") if line.partition("\t")[0] not in changed]
        lines += [f"{name}\t{value}" for name, value in changed.items()]
        self._replace("genomeParameters.txt", "\n".join(lines) + "\n")
        row_format = "%d\t%d\t%d\t%d\t%d\t%d\n"
        rows = (row_format * len(junction_rows)) % tuple(junction_rows.ravel().tolist())
        self._replace("sjdbInfo.txt", f"{shape.junctions}\t{shape.overhang}\n{rows}")
        self.drop_large_files()

    def drop_large_files(self) -> None:
        """Empty Genome and SA, for an index that is in shared memory. STAR still opens them, but reads neither."""
        for name in ("Genome", "SA"):
            self._replace(name, "")

    def link_into(self, view: Path) -> None:
        """Empty the folder `view`, and fill it with links to this index's files."""
        for file in view.iterdir():
            file.unlink()
        for file in self.folder.iterdir():
            (view / file.name).symlink_to(file.absolute())

    def _replace(self, name: str, text: str) -> None:
        """Replace a file with this text. If the file is a link, its target stays as it is."""
        (self.folder / name).unlink(missing_ok=True)
        (self.folder / name).write_text(text)

    def _share_of_other_bases(self, genome: Genome) -> float:
        """Return the share of evenly spread bases at which the index differs from the genome, leaving out Ns."""
        ends = np.cumsum(genome.lengths)
        starts = ends - genome.lengths
        offsets = np.linspace(0, ends[-1] - 1, _COMPARED_BASES).astype(np.int64)
        contigs = np.searchsorted(ends, offsets, side="right")
        positions = offsets - starts[contigs]

        all_codes = np.memmap(self.folder / "Genome", np.uint8, "r")
        codes = all_codes[np.array(self.contig_starts)[contigs] + positions]
        index_bases = _LETTERS.take(codes, mode="clip")
        genome_bases = genome.bases[genome.sites(contigs, positions)]
        known = (index_bases != ord("N")) & (genome_bases != ord("N"))
        differing = (index_bases != genome_bases)[known].sum()
        return float(differing / max(known.sum(), 1))

    def _parameters(self) -> dict[str, list[str]]:
        """Return the values of each parameter in genomeParameters.txt."""
        rows = (line.split() for line in self._lines("genomeParameters.txt"))
        return {words[0]: words[1:] for words in rows if words}

    def _lines(self, name: str) -> list[str]:
        return (self.folder / name).read_text(errors="replace").splitlines()
