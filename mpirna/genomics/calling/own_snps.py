"""The SNPs among a sample's own calls that others can build on."""

from collections.abc import Sequence

import numpy as np

from mpirna.formats.genome import Genome
from mpirna.formats.sites.snps import HOM_ALT, UNPHASED, Genotypes
from mpirna.formats.vcf import site_of
from mpirna.genomics.calling.record import Call


def passing_snps(records: Sequence[bytes], genome: Genome, least_quality: int = 0) -> Genotypes:
    """Those of two alleles whose genotype has ALT, with at least that GQ."""
    found = {}
    for record in records:
        if (call := Call(record)).passes and call.is_snp:
            (own,) = call.genotypes()
            if own.has_alt and own.quality >= least_quality:
                genotype = UNPHASED if own.is_heterozygous else HOM_ALT
                found[site_of(record, genome)] = ord(call.fields[4]), call.fields[2].encode(), genotype
    alts, ids, genotypes = zip(*found.values(), strict=True) if found else ((), (), ())
    columns = np.array(list(found), np.int64), np.array(alts, np.uint8), np.array(ids, np.bytes_)
    return Genotypes(*columns, np.array(genotypes, np.uint8), np.zeros(len(found), np.int32))
