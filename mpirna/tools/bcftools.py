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
_DEPENDS_ON_GENETIC_CODE = re.compile(b"missense|synonymous|stop_|start_")
_STANDARD_CODE = 1
_INFO_COLUMN = 7


def add_consequences(
    records: list[bytes], genes: Path, genome: Genome, folder: Path, log: Path, launcher: Launcher, code: int | None = 1
) -> Waiting:
    """Add BCSQ to the INFO of these VCF records, in place. Yield each condition to wait for.

    `genes` is from `write_for_csq`, and `folder` is beside the genome. `code` is NCBI's number for the genetic code.
    Without one, a consequence that depends on the code is only called coding_sequence.
    """
    gene_count = write_genes_near(
        np.array([site_of(record, genome) for record in records], np.int64), genes, folder / "csq.gff3"
    )
    if not gene_count:
        return
    _write_sites(records, folder / "csq.vcf")
    files = ["-f", f"../{genome.fasta.name}", "-g", "csq.gff3", "-o", "found.vcf", "csq.vcf"]
    command = [sys.executable, "-P", "-m", __name__, *CSQ, *files]
    if code not in (None, _STANDARD_CODE):
        command += ["--genetic-code", str(code)]
    yield from launcher.on_the_side(lambda: launcher.start("bcftools csq", command, log, cwd=folder))
    annotated = Vcf.read(folder / "found.vcf").records
    check_balance("bcftools csq", {"calls were given": len(records), "came back": len(annotated)})
    for line in annotated:
        _, _, record_id, *_, info = line.rstrip().split(b"\t")
        if not info.startswith(_TAG):
            continue
        if not code:
            entries = info.removeprefix(_TAG).split(b",")
            info = _TAG + b",".join(map(_untranslated, entries))
        index = int(record_id)
        records[index] = _with_info(records[index], info)


def _write_sites(records: list[bytes], path: Path) -> None:
    """Write a VCF file with only the records' sites and alleles. Each has its index in `records` as its ID."""
    sites = [record.split(b"\t", 5)[:5] for record in records]
    contigs = dict.fromkeys(site[0] for site in sites)
    with path.open("wb") as file:
        file.write(b"##fileformat=VCFv4.2\n")
        file.writelines(b"##contig=<ID=%b>\n" % contig for contig in contigs)
        file.write(b"#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n")
        for index, (contig, position, _, ref, alt) in enumerate(sites):
            file.write(b"%b\t%b\t%d\t%b\t%b\t.\t.\t.\n" % (contig, position, index, ref, alt))


def _with_info(record: bytes, info: bytes) -> bytes:
    """Return the VCF record with `info` added to its INFO column."""
    fields = record.split(b"\t", _INFO_COLUMN + 1)
    if fields[_INFO_COLUMN] == b".":
        fields[_INFO_COLUMN] = info
    else:
        fields[_INFO_COLUMN] += b";" + info
    return b"\t".join(fields)


def _untranslated(entry: bytes) -> bytes:
    """Return an entry of BCSQ without what depends on the genetic code."""
    effects, *fields = entry.split(b"|")
    distinct_effects = dict.fromkeys(
        b"coding_sequence" if _DEPENDS_ON_GENETIC_CODE.match(effect) else effect for effect in effects.split(b"&")
    )
    # The fields that stay are the gene, the transcript, the biotype and the strand.
    return b"|".join([b"&".join(distinct_effects), *fields[:4]])


if __name__ == "__main__":
    getattr(bcftools, sys.argv[1])(*sys.argv[2:], catch_stdout=False)
