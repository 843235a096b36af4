"""The SNPs among a sample's own calls that others can build on."""

from collections.abc import Sequence

import numpy as np

from mpirna.formats.genome import Genome
from mpirna.formats.sites.snps import HOM_ALT, UNPHASED, Genotypes
from mpirna.formats.vcf import site_of
from mpirna.genomics.calling.record import Call


def passing_snps(records: Sequence[bytes], genome: Genome, min_quality: int = 0) -> Genotypes:
    """Return the passing biallelic SNPs whose genotype has ALT and a GQ of at least `min_quality`."""
    found = {}
    for record in records:
        call = Call(record)
        if not (call.passes and call.is_snp):
            continue
        (genotype,) = call.genotypes()
        if genotype.has_alt and genotype.quality >= min_quality:
            alt = ord(call.fields[4])
            snp_id = call.fields[2].encode()
            genotype_code = UNPHASED if genotype.is_heterozygous else HOM_ALT
            found[site_of(record, genome)] = (alt, snp_id, genotype_code)
    return Genotypes(
        sites=np.array(list(found), np.int64),
        alts=np.array([alt for alt, _, _ in found.values()], np.uint8),
        ids=np.array([snp_id for _, snp_id, _ in found.values()], np.bytes_),
        genotypes=np.array([code for _, _, code in found.values()], np.uint8),
        phase_sets=np.zeros(len(found), np.int32),
    )
