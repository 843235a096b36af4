"""HISAT2."""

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


class Hisat2(Aligner):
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
        """Without the annotation, which would take 160 GB for human. Each call is given its splice sites."""
        folder = self.work_folder(index=out, fasta=genome.fasta)
        self.run([self._sibling("build"), "-q", "-p", str(len(cores)), "fasta", "index/genome"], folder, cores)

    def check_index(self, folder: Path, genome: Genome, gtf: Path | None) -> list[str]:
        summary = self.run([self._sibling("inspect"), "--summary", "genome"], self.open_index(folder, None))
        contigs = re.findall(r"^Sequence-\d+\t(\S+).*\t(\d+)$", summary, re.MULTILINE)
        index_contig_numbers(folder, [(name, int(length)) for name, length in contigs], genome)
        return []

    def open_index(self, folder: Path, gtf: Path | None) -> Path:
        """`folder` holds one index, or is the path that its files' names start with."""
        files = [file for file in (folder if folder.is_dir() else folder.parent).glob("*.ht2*") if file.is_file()]
        parts = {file: found for file in files if (found := re.fullmatch(r"(.+?)((\.rep)?\.\d\.ht2l?)", file.name))}
        parts = {file: found for file, found in parts.items() if folder.is_dir() or found[1] == folder.name}
        if len(names := {found[1] for found in parts.values()}) > 1:
            raise MpirnaError(f"{folder} holds several indexes. Name one, as in --index {folder / min(names)}.")
        if any(found[3] for found in parts.values()):
            raise MpirnaError(f"{folder}: with a repeat index, alignments would depend on chunking. {_REBUILD}")
        if len(parts) < 8:
            raise MpirnaError(f"{folder}: not a HISAT2 index, as it has {len(parts)} of the 8 .ht2 files. {_REBUILD}")
        view = self.work_folder(**{f"genome{found[2]}": file for file, found in parts.items()})
        (view / "splice_sites").write_text(splice_sites_text(gtf) if gtf else "")
        return view

    def command(self, reads: Sequence[str], output: str) -> Sequence[Word]:
        inputs = ["-1", reads[0], "-2", reads[1]] if len(reads) == 2 else ["-U", *reads]
        # Ranks share the mapped index. Without --no-temp-splicesite, reads would learn from those before them.
        shared = ["--mm", "--no-temp-splicesite", "--known-splicesite-infile", "index/splice_sites"]
        threads = ["-p", str(self.setup.threads), "--reorder"]
        return [self.path, "-x", "index/genome", *shared, *threads, *inputs, "-S", output, *self.arguments]

    def totals(self, reads: AlignedReads) -> Mapping[str, Ints | Mask]:
        """The lines of HISAT2's summary for pairs."""
        kind, is_mate = reads.tag("YT"), reads.is_primary & (reads.heads["flag"] & 1 == 1)
        concordant, alone = reads.any(kind == ord("C")), is_mate & (kind == ord("U"))
        return {
            "concordant_once": concordant & reads.uniquely_mapped,
            "concordant_multi": concordant & reads.multi_mapped,
            "discordant_once": reads.any(kind == ord("D")),
            "mates_unaligned": reads.sum(alone & ~reads.is_mapped),
            "mates_once": reads.sum(alone & reads.is_mapped & ~reads.has_other_places),
            "mates_multi": reads.sum(alone & reads.has_other_places),
        }

    def _sibling(self, job: str) -> Path:
        return self.path.resolve().with_name(f"hisat2-{job}")
