"""A BAM file that many ranks write in parts. A part is BGZF blocks, and then their CRC-32."""

from collections.abc import Sequence
from io import BytesIO
from pathlib import Path

from isal import isal_zlib

from mpirna.errors import LostWorkError, check_balance
from mpirna.formats.bam import END_OF_FILE, index_bam, write_blocks
from mpirna.formats.files import refreshed

COMPRESSION_LEVEL = 2
_SEAL_BYTES = 4


def part_paths(bam: Path, count: int) -> list[Path]:
    return [bam.with_name(f"{bam.name}.part{number}") for number in range(count)]


def header_path(bam: Path) -> Path:
    """The part that comes before all others."""
    return bam.with_name(f"{bam.name}.part-header")


def write_part(path: Path, data: bytes | memoryview) -> None:
    write_blocks(blocks := BytesIO(), data, COMPRESSION_LEVEL)
    with path.open("wb") as out:
        out.writelines([blocks.getbuffer(), _seal(blocks.getbuffer())])


def join_parts(bam: Path, parts: Sequence[Path], index: Path, threads: int) -> None:
    """Move the header and the parts into `bam`, and index it."""
    with refreshed(bam).open("wb") as out:
        size = sum(out.write(_taken(path)) for path in [header_path(bam), *parts]) + out.write(END_OF_FILE)
    check_balance(str(bam), {"bytes were written": size, "are there": bam.stat().st_size})
    index_bam(bam, index, threads)


def _taken(part: Path) -> memoryview:
    data = memoryview(part.read_bytes())
    if _seal(data[:-_SEAL_BYTES]) != data[-_SEAL_BYTES:]:
        raise LostWorkError(f"{part}: it is not as it was written")
    part.unlink()
    return data[:-_SEAL_BYTES]


def _seal(blocks: memoryview) -> bytes:
    return isal_zlib.crc32(blocks, 1).to_bytes(_SEAL_BYTES)
