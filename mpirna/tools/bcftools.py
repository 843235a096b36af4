"""`bcftools csq` as pysam ships it. It takes over the output and may exit, so it gets a process of its own."""

import re
import sys
from pathlib import Path

import numpy as np
from pysam import bcftools
from pysam.version import __bcftools_version__

from mpirna.errors import check_balance
from mpirna.formats.annotation.ensembl import write_genes_near
from mpirna.formats.genome import Genome
from mpirna.formats.vcf import Vcf, site_of
from mpirna.tools.launcher import Launcher, Waiting

VERSION = __bcftools_version__
CSQ = ("csq", "--local-csq", "--samples", "-", "--force")
INFO_LINE = (
    '##INFO=<ID=BCSQ,Number=.,Type=String,Description="Local consequence annotation from BCFtools/csq. '
    'Format: Consequence|gene|transcript|biotype|strand|amino_acid_change|dna_change">'
)
_TAG = b"BCSQ="
_BY_CODE = re.compile(b"missense|synonymous|stop_|start_")


def add_consequences(
    records: list[bytes], genes: Path, genome: Genome, folder: Path, log: Path, launcher: Launcher, code: int | None = 1
) -> Waiting:
    """To the INFO of these records, in place. `genes` is from `write_for_csq`, and `folder` beside the genome.

    `code` is NCBI's number for the genetic code. Without one, what depends on it is only called coding.
    """
    if not write_genes_near(np.array([site_of(own, genome) for own in records], np.int64), genes, folder / "csq.gff3"):
        return
    sites = [own.split(b"\t", 5)[:5] for own in records]
    with (folder / "csq.vcf").open("wb") as file:
        file.write(b"##fileformat=VCFv4.2\n")
        file.writelines(b"##contig=<ID=%b>\n" % contig for contig in dict.fromkeys(own[0] for own in sites))
        file.write(b"#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n")
        for number, (contig, position, _, ref, alt) in enumerate(sites):
            file.write(b"%b\t%b\t%d\t%b\t%b\t.\t.\t.\n" % (contig, position, number, ref, alt))
    files = ["-f", f"../{genome.fasta.name}", "-g", "csq.gff3", "-o", "found.vcf", "csq.vcf"]
    command = [
        sys.executable,
        "-P",
        "-m",
        __name__,
        *CSQ,
        *files,
        *(["--genetic-code", str(code)] if code not in (None, 1) else []),
    ]
    yield from launcher.on_the_side(lambda: launcher.start("bcftools csq", command, log, cwd=folder))
    found = Vcf.read(folder / "found.vcf").records
    check_balance("bcftools csq", {"calls were given": len(records), "came back": len(found)})
    for _, _, place, *_, info in (line.rstrip().split(b"\t") for line in found):
        if info.startswith(_TAG):
            info = info if code else _TAG + b",".join(map(_untranslated, info.removeprefix(_TAG).split(b",")))
            fields = records[int(place)].split(b"\t", 8)
            fields[7] = info if fields[7] == b"." else fields[7] + b";" + info
            records[int(place)] = b"\t".join(fields)


def _untranslated(entry: bytes) -> bytes:
    effects, *fields = entry.split(b"|")
    kept = dict.fromkeys(b"coding_sequence" if _BY_CODE.match(own) else own for own in effects.split(b"&"))
    return b"|".join([b"&".join(kept), *fields[:4]])


if __name__ == "__main__":
    getattr(bcftools, sys.argv[1])(*sys.argv[2:], catch_stdout=False)
