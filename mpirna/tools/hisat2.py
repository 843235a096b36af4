"""HISAT2: its options, its index and its totals."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from mpirna.errors import MpirnaError
from mpirna.formats.annotation.transcripts import splice_sites_text
from mpirna.formats.arrays import Ints, Mask
from mpirna.formats.genome import Genome, index_contig_numbers
from mpirna.genomics.aligned_reads import AlignedReads
from mpirna.tools.aligner import Aligner
from mpirna.tools.launcher import Word
from mpirna.tools.plugins import CHUNK_DEPENDENT, OWNED

_REBUILD = "Build one with 'mpirna index --aligner hisat2'."
_INDEX_FILE = re.compile(r"(?P<name>.+?)(?P<suffix>(?P<repeat>\.rep)?\.\d\.ht2l?)")
_INDEX_FILE_COUNT = 8
_PAIRED_FLAG = 1


class Hisat2(Aligner):
    """The HISAT2 aligner."""

    program = "hisat2"
    how_to_get = "Install it (Debian: apt install hisat2)"
    max_intron_option = "--max-intronlen"
    refused: ClassVar = {
        "-s --skip -u --upto --qupto --non-deterministic --novel-splicesite-outfile": CHUNK_DEPENDENT,
        "-x -1 -2 -U -S -p --threads -f -r -c --qseq --sra-acc --phred64 --solexa-quals --int-quals --no-unal "
        "--no-head --no-hd --no-sq --rg-id --known-splicesite-infile --remove-chrname --add-chrname --summary-file "
        "--met-file --un-gz --un-bz2 --un-conc-gz --un-conc-bz2 --al-gz --al-bz2 --al-conc-gz --al-conc-bz2": OWNED,
    }

    def build_index(
        self, genome: Genome, gtf: Path | None, read_length: int, out: Path, cores: Collection[int]
    ) -> None:
        """Build the index without the annotation, which would take 160 GB for human.

        Each call is given the annotation's splice sites instead.
        """
        folder = self.work_folder(index=out, fasta=genome.fasta)
        self.run([self._sibling("build"), "-q", "-p", str(len(cores)), "fasta", "index/genome"], folder, cores)

    def check_index(self, folder: Path, genome: Genome, gtf: Path | None) -> list[str]:
        summary = self.run([self._sibling("inspect"), "--summary", "genome"], self.open_index(folder, None))
        contigs = re.findall(r"^Sequence-\d+\t(\S+).*\t(\d+)$", summary, re.MULTILINE)
        index_contig_numbers(folder, [(name, int(length)) for name, length in contigs], genome)
        return []

    def open_index(self, folder: Path, gtf: Path | None) -> Path:
        """Return a folder with the splice sites, and with links to the index's files under the name `genome`.

        `folder` holds one index, or is the path that its files' names start with.
        """
        parts = _find_index_files(folder)
        names = {match["name"] for match in parts.values()}
        if len(names) > 1:
            raise MpirnaError(f"{folder} holds several indexes. Name one, as in --index {folder / min(names)}.")
        if any(match["repeat"] for match in parts.values()):
            raise MpirnaError(f"{folder}: with a repeat index, alignments would depend on chunking. {_REBUILD}")
        if len(parts) < _INDEX_FILE_COUNT:
            raise MpirnaError(f"{folder}: not a HISAT2 index, as it has {len(parts)} of the 8 .ht2 files. {_REBUILD}")
        links = {f"genome{match['suffix']}": file for file, match in parts.items()}
        view = self.work_folder(**links)
        (view / "splice_sites").write_text(splice_sites_text(gtf) if gtf else "")
        return view

    def command(self, reads: Sequence[str], output: str) -> Sequence[Word]:
        inputs = ["-1", reads[0], "-2", reads[1]] if len(reads) == 2 else ["-U", *reads]
        # Ranks share the mapped index. Without --no-temp-splicesite, reads would learn from those before them.
        shared = ["--mm", "--no-temp-splicesite", "--known-splicesite-infile", "index/splice_sites"]
        threads = ["-p", str(self.setup.threads), "--reorder"]
        return [self.path, "-x", "index/genome", *shared, *threads, *inputs, "-S", output, *self.arguments]

    def totals(self, reads: AlignedReads) -> Mapping[str, Ints | Mask]:
        """Return the figures of HISAT2's summary for pairs, each with a number per read."""
        # The YT tag starts with C for a concordant pair, D for a discordant one, and U for mates aligned one by one.
        pair_type = reads.tag("YT")
        is_mate = reads.is_primary & ((reads.heads["flag"] & _PAIRED_FLAG) == _PAIRED_FLAG)
        concordant = reads.any(pair_type == ord("C"))
        is_lone_mate = is_mate & (pair_type == ord("U"))
        return {
            "concordant_once": concordant & reads.uniquely_mapped,
            "concordant_multi": concordant & reads.multi_mapped,
            "discordant_once": reads.any(pair_type == ord("D")),
            "mates_unaligned": reads.sum(is_lone_mate & ~reads.is_mapped),
            "mates_once": reads.sum(is_lone_mate & reads.is_mapped & ~reads.has_other_places),
            "mates_multi": reads.sum(is_lone_mate & reads.has_other_places),
        }

    def _sibling(self, suffix: str) -> Path:
        """Return the path of hisat2-build or hisat2-inspect, which are installed beside hisat2."""
        return self.path.resolve().with_name(f"hisat2-{suffix}")


def _find_index_files(index: Path) -> dict[Path, re.Match[str]]:
    """Return the index files in this folder, or those with this path as their prefix, each with its parsed name."""
    is_folder = index.is_dir()
    folder = index if is_folder else index.parent
    files: dict[Path, re.Match[str]] = {}
    for file in filter(Path.is_file, folder.glob("*.ht2*")):
        match = _INDEX_FILE.fullmatch(file.name)
        if match and (is_folder or match["name"] == index.name):
            files[file] = match
    return files
