"""The user's dbSNP file, in a form that GATK can query."""

import re
from collections.abc import Iterator
from pathlib import Path

import pysam

from mpirna.errors import MpirnaError
from mpirna.formats.files import line_blocks
from mpirna.formats.genome import Genome, contig_mismatch
from mpirna.formats.known_sites import check_declared_lengths, declared_lengths, is_vcf
from mpirna.formats.locations import is_remote
from mpirna.formats.vcf import write_compressed

_CONTIG = re.compile(rb"^([^#\t\n]+)\t", re.MULTILINE)
_EMPTY_LINE = re.compile(rb"^[ \t]*\n", re.MULTILINE)


def link_or_copy_dbsnp(vcf: Path, genome: Genome, folder: Path) -> tuple[Path, bool, list[str]]:
    """Returns its path in `folder`, whether that has an index, and warnings. A file with a TBI index is not read."""
    if not is_vcf(vcf):
        raise MpirnaError(f"{vcf}, line 1: no '##fileformat=VCF' header. --dbsnp takes a VCF file.")
    warnings = check_declared_lengths(vcf, declared_lengths(next(line_blocks(vcf))), genome)
    # A TBI index has no room for the longest contigs, and GATK's other kind is for plain files.
    local, index = folder / ("dbsnp.vcf" if genome.needs_csi else "dbsnp.vcf.gz"), Path(f"{vcf}.tbi")
    contigs: dict[str, None] = {}

    def blocks() -> Iterator[bytes]:
        for block in line_blocks(vcf):
            contigs.update(dict.fromkeys(name.decode(errors="replace") for name in set(_CONTIG.findall(block))))
            yield _EMPTY_LINE.sub(b"", block.replace(b"\r", b""))

    if is_indexed := not is_remote(vcf) and index.is_file() and not genome.needs_csi:
        local.symlink_to(vcf.absolute())
        Path(f"{local}.tbi").symlink_to(index.absolute())
        with pysam.TabixFile(str(local)) as file:
            contigs = dict.fromkeys(file.contigs)
    elif genome.needs_csi:
        with local.open("wb") as out:
            out.writelines(blocks())
    else:
        write_compressed(local, blocks())
    if contigs.keys().isdisjoint(genome.names):
        raise MpirnaError(f"{vcf}: {contig_mismatch(sorted(contigs), genome) if contigs else 'it holds no variants.'}")
    return local, is_indexed, warnings
