"""The user's dbSNP file, in a form that GATK can query. One record that GATK cannot parse would end a run late."""

import mmap
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, takewhile
from pathlib import Path

import pysam
from isal import igzip

from mpirna.errors import MpirnaError
from mpirna.formats.bam import BLOCK_START
from mpirna.formats.contigs import check_contigs, contigs_in
from mpirna.formats.files import BLOCK_BYTES, INFLATE_ERROR, line_blocks, unreadable
from mpirna.formats.genome import Genome
from mpirna.formats.remote.locations import is_remote
from mpirna.formats.sites._dbsnp import unusual_lines
from mpirna.formats.sites.known_sites import check_declared_lengths, declared_lengths, is_vcf
from mpirna.formats.vcf import write_compressed

COPY, PLAIN_COPY, DOUBTFUL = "dbsnp.vcf.gz", "dbsnp.vcf", "doubtful.vcf"
"""The last has the header and the records that only GATK can judge."""
MESSAGE_BYTES = 128 << 20
_READ_AHEAD_BYTES = 2 << 20
"""More than the inflater takes from its file before it gives lines."""

_BASES = re.compile(rb"[ACGTN]+", re.IGNORECASE)
_ALLELE = re.compile(rb"[ACGTN]+|\*|<.+>|.*[\[\]].*|\..+|.+\.", re.IGNORECASE)
_QUALITY = re.compile(rb"\.|[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


@dataclass(frozen=True)
class DbsnpSummary:
    contigs: Counter[str] = field(default_factory=Counter)
    """Roughly how many records each has."""
    needs_mending: bool = False

    def __add__(self, other: "DbsnpSummary") -> "DbsnpSummary":
        return DbsnpSummary(self.contigs + other.contigs, self.needs_mending or other.needs_mending)


def check_header(vcf: Path, genome: Genome) -> list[str]:
    if not is_vcf(vcf):
        raise MpirnaError(f"{vcf}, line 1: no '##fileformat=VCF' header. --dbsnp takes a VCF file.")
    return check_declared_lengths(vcf, declared_lengths(header_of(vcf)), genome)


def header_of(vcf: Path) -> bytes:
    lines = chain.from_iterable(block.splitlines(keepends=True) for block in line_blocks(vcf))
    header = takewhile(lambda line: line.startswith(b"#"), (line for line in lines if line.strip()))
    return b"".join(header)


def has_usable_index(vcf: Path, genome: Genome) -> bool:
    """A TBI index has no room for the longest contigs."""
    return not is_remote(vcf) and Path(f"{vcf}.tbi").is_file() and not genome.needs_csi


def survey(vcf: Path, genome: Genome, share: int = 0, shares: int = 1) -> DbsnpSummary:
    """Of one share of a bgzip file's pieces. GATK reads no record of a contig that the genome lacks."""
    contigs, needs_mending, has_samples = Counter[str](), False, _has_samples(header_of(vcf))
    for start in range(0, vcf.stat().st_size, MESSAGE_BYTES)[share::shares]:
        for block in _blocks_of_piece(vcf, start):
            contigs += contigs_in(block)
            lines = (block[first:last].removesuffix(b"\r") for first, last in unusual_lines(block, has_samples))
            used = (line for line in lines if line.partition(b"\t")[0] in genome.start_of)
            needs_mending = needs_mending or any(not _is_record(line) or _mended(line) != line for line in used)
    return DbsnpSummary(contigs, needs_mending)


def _blocks_of_piece(vcf: Path, start: int) -> Iterator[bytes]:
    """Whole lines. Pieces overlap a little, so that the line on a border is in one."""

    def block_after(offset: int) -> int:
        found = data.find(BLOCK_START, offset)
        return found if found >= 0 else len(data)

    with vcf.open("rb") as file:
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            file.seek(block_after(start) if start else 0)
            stop = block_after(start + MESSAGE_BYTES) + _READ_AHEAD_BYTES
        try:
            with igzip.open(file, "rb") as stream:
                if start:
                    stream.readline()
                while file.tell() <= stop and (block := stream.read(BLOCK_BYTES) + stream.readline()):
                    yield block if block.endswith(b"\n") else block + b"\n"
        except (EOFError, OSError, INFLATE_ERROR) as error:
            raise unreadable(vcf, error) from error


def link(vcf: Path, folder: Path) -> Path:
    """With its index, unless it is the plain copy, which has none yet."""
    local = folder / (PLAIN_COPY if vcf.name == PLAIN_COPY and not Path(f"{vcf}.tbi").exists() else COPY)
    local.symlink_to(vcf.absolute())
    if local.name == COPY:
        Path(f"{local}.tbi").symlink_to(f"{vcf.absolute()}.tbi")
    return local


def check_records(vcf: Path, contigs: Counter[str], genome: Genome) -> list[str]:
    if not contigs:
        raise MpirnaError(f"{vcf}: it holds no variants. Give a file with real sites, or leave out --dbsnp.")
    return check_contigs(vcf, contigs, genome, "sites", is_catalogue=True)


def write_mended(vcf: Path, genome: Genome, folder: Path) -> tuple[Path, list[str]]:
    """A copy in `folder`, beside DOUBTFUL, and warnings. For the longest contigs it is plain, with no index."""
    local, header = folder / (PLAIN_COPY if genome.needs_csi else COPY), header_of(vcf)
    contigs, changed, first_changed = Counter[str](), 0, 0

    def blocks() -> Iterator[bytes]:
        nonlocal changed, first_changed
        number, has_samples = 0, _has_samples(header)
        for block in line_blocks(vcf):
            contigs.update(contigs_in(block))
            text, at = block.replace(b"\r", b""), 0
            for start, end in unusual_lines(text, has_samples):
                yield (plain := text[at:start])
                number, at, line = number + plain.count(b"\n") + 1, end + 1, text[start:end]
                if not line.strip():
                    continue
                if not _is_record(line):
                    raise MpirnaError(
                        f"{vcf}, line {number:,}: not 8 tab-separated columns with a position in the second. "
                        "Repair the line or fetch the file again."
                    )
                if mended := _mended(line):
                    doubtful.write(mended + b"\n")
                    yield mended + b"\n"
                if mended != line:
                    changed, first_changed = changed + 1, first_changed or number
            yield text[at:]
            number += text.count(b"\n", at)

    with (folder / DOUBTFUL).open("wb") as doubtful:
        doubtful.write(header)
        if genome.needs_csi:
            with local.open("wb") as out:
                out.writelines(blocks())
        else:
            write_compressed(local, blocks())
    warnings = check_records(vcf, contigs, genome)
    if not genome.needs_csi:
        _index(local, vcf)
    if changed:
        warnings.append(
            f"{vcf}: GATK cannot parse {changed:,} record(s), the first on line {first_changed:,}. It gets a copy "
            "without spaces in INFO, and without alleles that are empty, repeated or not of A, C, G, T and N."
        )
    return local, warnings


def _index(copy: Path, vcf: Path) -> None:
    verbosity = pysam.set_verbosity(0)
    try:
        pysam.tabix_index(str(copy), preset="vcf")
    except OSError as error:
        raise MpirnaError(f"{vcf}: GATK cannot read it. Sort it with 'bcftools sort'.") from error
    finally:
        pysam.set_verbosity(verbosity)


def _has_samples(header: bytes) -> bool:
    return header.rstrip().rpartition(b"\n")[2].count(b"\t") > 8


def _is_record(line: bytes) -> bool:
    fields = line.split(b"\t")
    return len(fields) >= 8 and fields[1].isdigit()


def _mended(line: bytes) -> bytes:
    """Empty if none of its alleles is left. No call could have got its ID."""
    contig, position, name, ref, alt, quality, filters, info, *samples = line.split(b"\t")
    alleles = {allele.upper(): allele for allele in alt.split(b",") if _ALLELE.fullmatch(allele)}
    alleles.pop(ref.upper(), None)
    if not _BASES.fullmatch(ref) or not (alleles or alt == b"."):
        return b""
    alt, quality = b",".join(alleles.values()) or b".", quality if _QUALITY.fullmatch(quality) else b"."
    columns = (contig, position, name, ref, alt, quality, filters, info.replace(b" ", b"_"))
    return b"\t".join([*(column or b"." for column in columns), *samples])
