"""The rows of the tables of allele-specific expression."""

from collections.abc import Iterator

import numpy as np

from mpirna.formats.arrays import Ints
from mpirna.formats.genome import Genome
from mpirna.formats.sites.snps import ALT_FIRST, UNPHASED, Genotypes
from mpirna.genomics.alleles import imbalance
from mpirna.genomics.alleles.pileup import ALT, ALT_ONCE, IMPROPER, LOW_MAPQ, LOW_QUALITY, OTHER, REF, REF_ONCE
from mpirna.genomics.genes import Genes
from mpirna.genomics.molecules import Classes

SITE_COLUMNS = (
    *("contig", "position", "variantID", "refAllele", "altAllele", "refCount", "altCount", "totalCount"),
    *("lowMAPQDepth", "lowBaseQDepth", "rawDepth", "otherBases", "improperPairs", "pValue", "fdr"),
)
GENE_COLUMNS = (
    *("geneID", "geneName", "sites", "phaseBlocks", "firstCount", "secondCount", "totalCount", "majorShare"),
    *("pValue", "fdr"),
)


class Expression:
    def __init__(self, snps: Genotypes, counts: Ints, genome: Genome) -> None:
        """`counts` has a row for each SNP, and a column for each kind."""
        is_seen = counts.sum(axis=1) > 0
        self._snps, self._counts, self._genome = snps.take(is_seen), counts[is_seen], genome
        self.dispersion = imbalance.dispersion_of(self._counts[:, REF], self._counts[:, ALT])

    def site_rows(self) -> Iterator[tuple[object, ...]]:
        counts = self._counts.T
        totals, p_values = counts[REF] + counts[ALT], imbalance.site_p_values(counts[REF], counts[ALT], self.dispersion)
        columns = [*counts[[REF, ALT]], totals, *counts[[LOW_MAPQ, LOW_QUALITY]], counts[:REF_ONCE].sum(axis=0)]
        columns += [*counts[[OTHER, IMPROPER]], p_values, imbalance.false_discovery_rates(p_values, totals)]
        for snp, *figures in zip(self._snps.described(self._genome), *(own.tolist() for own in columns), strict=True):
            yield *snp, *figures

    def gene_rows(self, genes: Genes) -> Iterator[tuple[object, ...]]:
        """From the sites in each gene's exons. Haplotypes have counts of their own only if one phase joins them all."""
        snps, (owners, places) = self._snps, genes.with_exons_at(self._snps.sites, self._genome)
        numbers, owners = np.unique(owners, return_inverse=True)
        once, genotypes = self._counts[places][:, [REF_ONCE, ALT_ONCE]], snps.genotypes[places]
        once = np.where((genotypes == ALT_FIRST)[:, None], once[:, ::-1], once)
        blocks = Classes.of(owners, np.where(genotypes == UNPHASED, -1 - places, snps.phase_sets[places]))
        first, second, of_block = blocks.sums(once[:, 0]), blocks.sums(once[:, 1]), owners[blocks.members]
        shares, p_values = imbalance.gene_tests(of_block, first, second, self.dispersion)
        first, second = (np.bincount(of_block, own).astype(np.int64) for own in (first, second))
        rates, is_phased = imbalance.false_discovery_rates(p_values, first + second), np.bincount(of_block) == 1
        is_phased &= np.bincount(owners, genotypes == UNPHASED) == 0
        haplotypes = (np.where(is_phased, own.astype(object), "") for own in (first, second))
        columns = (
            numbers,
            np.bincount(owners),
            np.bincount(of_block),
            *haplotypes,
            first + second,
            shares,
            p_values,
            rates,
        )
        for number, *figures in zip(*(own[first + second > 0].tolist() for own in columns), strict=True):
            yield genes.ids[number], genes.names[number], *figures
