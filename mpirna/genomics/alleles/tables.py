"""The rows of the tables of allele-specific expression."""

from collections.abc import Iterator

import numpy as np

from mpirna.formats.arrays import Ints
from mpirna.formats.genome import Genome
from mpirna.formats.sites.snps import ALT_FIRST, UNPHASED, Genotypes
from mpirna.genomics.alleles import imbalance
from mpirna.genomics.alleles.pileup import ALT, ALT_ONCE, IMPROPER, LOW_MAPQ, LOW_QUALITY, OTHER, REF, REF_ONCE
from mpirna.genomics.genes import Genes
from mpirna.genomics.molecules import RowClasses

SITE_COLUMNS = (
    *("contig", "position", "variantID", "refAllele", "altAllele", "refCount", "altCount", "totalCount"),
    *("lowMAPQDepth", "lowBaseQDepth", "rawDepth", "otherBases", "improperPairs", "pValue", "fdr"),
)
GENE_COLUMNS = (
    *("geneID", "geneName", "sites", "phaseBlocks", "firstCount", "secondCount", "totalCount", "majorShare"),
    *("pValue", "fdr"),
)


class Expression:
    """One sample's allele-specific expression, at the SNPs that its reads cover."""

    def __init__(self, snps: Genotypes, counts: Ints, genome: Genome) -> None:
        """Keep the covered SNPs and fit the dispersion. `counts` has a row for each SNP and a column for each kind."""
        is_seen = counts.sum(axis=1) > 0
        self._snps = snps.take(is_seen)
        self._counts = counts[is_seen]
        self._genome = genome
        self.dispersion = imbalance.dispersion_of(self._counts[:, REF], self._counts[:, ALT])

    def site_rows(self) -> Iterator[tuple[object, ...]]:
        """Yield a row of SITE_COLUMNS for each SNP."""
        counts = self._counts.T
        totals = counts[REF] + counts[ALT]
        p_values = imbalance.site_p_values(counts[REF], counts[ALT], self.dispersion)
        raw_depths = counts[:REF_ONCE].sum(axis=0)
        rates = imbalance.false_discovery_rates(p_values, totals)
        columns = [
            counts[REF],
            counts[ALT],
            totals,
            counts[LOW_MAPQ],
            counts[LOW_QUALITY],
            raw_depths,
            counts[OTHER],
            counts[IMPROPER],
            p_values,
            rates,
        ]
        descriptions = self._snps.described(self._genome)
        for snp, *figures in zip(descriptions, *(column.tolist() for column in columns), strict=True):
            yield *snp, *figures

    def gene_rows(self, genes: Genes) -> Iterator[tuple[object, ...]]:
        """Yield a row of GENE_COLUMNS for each gene that has fragments at the sites in its exons.

        The two haplotypes' counts are given only if one phase joins all of the gene's sites.
        """
        snps = self._snps
        gene_of_site, site_indices = genes.with_exons_at(snps.sites, self._genome)
        # The genes that have sites are numbered again from zero.
        gene_numbers, gene_of_site = np.unique(gene_of_site, return_inverse=True)

        # The two columns of fragments are swapped where needed, from REF and ALT to first and second haplotype.
        fragments = self._counts[site_indices][:, [REF_ONCE, ALT_ONCE]]
        genotypes = snps.genotypes[site_indices]
        fragments = np.where((genotypes == ALT_FIRST)[:, None], fragments[:, ::-1], fragments)

        # A block is a gene's sites in one phase set. Each unphased site is a block by itself.
        is_unphased = genotypes == UNPHASED
        blocks = RowClasses.of(gene_of_site, np.where(is_unphased, -1 - site_indices, snps.phase_sets[site_indices]))
        first_of_block = blocks.sums(fragments[:, 0])
        second_of_block = blocks.sums(fragments[:, 1])
        gene_of_block = gene_of_site[blocks.members]
        shares, p_values = imbalance.gene_tests(gene_of_block, first_of_block, second_of_block, self.dispersion)

        # From here on, every array has an entry per gene.
        first = np.bincount(gene_of_block, first_of_block).astype(np.int64)
        second = np.bincount(gene_of_block, second_of_block).astype(np.int64)
        totals = first + second
        rates = imbalance.false_discovery_rates(p_values, totals)
        site_counts = np.bincount(gene_of_site)
        block_counts = np.bincount(gene_of_block)
        is_phased = (block_counts == 1) & (np.bincount(gene_of_site, is_unphased) == 0)
        haplotypes = (np.where(is_phased, counts.astype(object), "") for counts in (first, second))
        columns = (gene_numbers, site_counts, block_counts, *haplotypes, totals, shares, p_values, rates)
        for number, *figures in zip(*(column[totals > 0].tolist() for column in columns), strict=True):
            yield genes.ids[number], genes.names[number], *figures
