"""The commands' options. Each field is a flag."""

import os
import re
import shlex
from dataclasses import MISSING, dataclass, field
from pathlib import Path
from typing import Any

from mpirna.errors import UsageError
from mpirna.formats.fastq import LARGEST_CHUNK_READS
from mpirna.tools import gatk, star

LONGEST_SAMPLE_NAME = 200


def flag(kind: Any, metavar: str | None, help: str, default: Any = None, **more: Any) -> Any:
    return field(default=default, metadata={"type": kind, "metavar": metavar, "help": help, **more})


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def words(text: str) -> tuple[str, ...]:
    """Tools run in scratch, so words that name files become absolute."""
    return tuple(os.path.abspath(word) if os.path.isfile(word) else word for word in shlex.split(text))


@dataclass(kw_only=True)
class GenomeOptions:
    genome: Path = flag(Path, "FASTA", "the reference genome, compressed or not", MISSING)
    gtf: Path | None = flag(Path, "GTF", "the gene annotation, compressed or not")
    out: Path = flag(Path, "DIR", "the folder to write", MISSING)
    scratch: Path | None = flag(Path, "DIR", "each node's temporary files (default: $SLURM_TMPDIR, $TMPDIR, /tmp)")
    star: str | None = flag(str, "PATH", "the STAR program (default: $MPIRNA_STAR, then PATH)")


@dataclass(kw_only=True)
class IndexOptions(GenomeOptions):
    read_length: int = flag(positive, "N", "the longest read; STAR's overhang is one less (default: 101)", 101)

    def __post_init__(self) -> None:
        if not 2 <= self.read_length <= 650:
            raise UsageError("--read-length must be between 2 and 650, STAR's limit.")


@dataclass(kw_only=True)
class CallOptions(GenomeOptions):
    reads: list[Path] = flag(Path, "FASTQ", "one file, or the two of a pair, compressed or not", MISSING, nargs="+")
    sample: str = flag(str, "NAME", "the sample's name (default: from the first file's name)", "")
    known_sites: list[Path] | None = flag(Path, "VCF", "known variants; without any, BQSR is skipped", nargs="+")
    index: Path | None = flag(Path, "DIR", "a STAR index of the genome (default: build one in --index-cache)")
    index_cache: Path | None = flag(Path, "DIR", "where indexes are built and found again (default: OUT/index)")
    prepare: str = flag(
        str,
        None,
        "who marks duplicates, splits and recalibrates (default: native)",
        "native",
        choices=["native", "gatk"],
    )
    calling: str | None = flag(
        str,
        None,
        "fast calls only near candidate sites, at bounded depth (default: fast)",
        choices=["fast", "exact"],
    )
    quality_offset: int | None = flag(int, None, "Phred+33 or +64 (default: from the first reads)", choices=[33, 64])
    chunk_reads: int = flag(positive, "N", "reads or pairs in a chunk (default: 5000)", 5000)
    threads_per_rank: int = flag(positive, "N", "threads for each rank's STAR and PairHMM (default: 1)", 1)
    gatk: str | None = flag(str, "PATH", "GATK's launcher or jar (default: $MPIRNA_GATK, PATH, install-gatk's)")
    java: str | None = flag(str, "PATH", "Java 17 or later (default: $MPIRNA_JAVA, then PATH)")
    star_args: tuple[str, ...] = flag(words, "'ARGS'", "more arguments for both of STAR's passes", ())
    haplotypecaller_args: tuple[str, ...] = flag(words, "'ARGS'", "more arguments; implies --calling exact", ())

    def __post_init__(self) -> None:
        if len(self.reads) > 2:
            raise UsageError(f"--reads takes one file or the two of a pair, not {len(self.reads)}.")
        if self.chunk_reads > LARGEST_CHUNK_READS:
            raise UsageError(f"--chunk-reads can be {LARGEST_CHUNK_READS:,} at the most.")
        if self.calling == "fast" and self.haplotypecaller_args:
            raise UsageError("--calling fast cannot honour --haplotypecaller-args. Leave out one of them.")
        self.calling = self.calling or ("exact" if self.haplotypecaller_args else "fast")
        self.sample = self.sample or _name_from(self.reads)
        _check_sample_name(self.sample)
        star.check_extra_arguments(self.star_args)
        gatk.check_extra_arguments(self.haplotypecaller_args)


def _name_from(reads: list[Path]) -> str:
    stem = re.sub(r"(\.(fastq|fq|txt))?(\.(gz|bgz|bz2|xz|zst))?$", "", reads[0].name, flags=re.IGNORECASE)
    return re.sub(r"[._-]R?1(_001)?$" if len(reads) == 2 else r"[._-]R1(_001)?$", "", stem) or "sample"


def _check_sample_name(name: str) -> None:
    if name in (".", "..") or "/" in name or not name.isprintable() or name != name.strip():
        raise UsageError(
            f"--sample {name!r}: the name becomes a folder and a read group, so it cannot be '.' or '..', hold '/' "
            "or control characters, or start or end with a space."
        )
    if len(name.encode()) > LONGEST_SAMPLE_NAME:
        raise UsageError(f"--sample: the name is longer than {LONGEST_SAMPLE_NAME} bytes. Shorten it.")
