"""A small random genome with spliced genes, so that the demo needs no download."""

from pathlib import Path

import numpy as np

from mpirna.simulation.individual import random_bases

CONTIGS = ("chr1", "chr2", "chr3")
GENES_PER_CONTIG = 12
UNANNOTATED_EVERY = 4
"""One gene in this many is missing from the annotation, which leaves junctions for the first pass to find."""

# Each pair is the lowest value, and one more than the highest.
_INTERGENIC_LENGTHS = (300, 4000)
_EXONS_PER_GENE = (2, 7)
_INTRON_LENGTHS = (80, 1500)
_EXON_LENGTHS = (100, 800)

_BASES_AFTER_LAST_GENE = 500


def write_toy_genome(fasta: Path, all_genes: Path, annotation: Path, seed: int) -> None:
    """Write the genome, a GTF file with `all_genes`, and a GTF file `annotation` that lacks some of them."""
    rng = np.random.default_rng(seed)
    records = []
    genes: list[str] = []
    for contig in CONTIGS:
        sequence = b""
        for _ in range(GENES_PER_CONTIG):
            sequence += _random_sequence(_INTERGENIC_LENGTHS, rng)
            names = f'gene_id "G{len(genes) + 1}"; transcript_id "T{len(genes) + 1}";'
            lines = ""
            for exon in range(rng.integers(*_EXONS_PER_GENE)):
                if exon:
                    sequence += b"GT" + _random_sequence(_INTRON_LENGTHS, rng) + b"AG"
                start = len(sequence) + 1
                sequence += _random_sequence(_EXON_LENGTHS, rng)
                lines += f"{contig}\tsimulated\texon\t{start}\t{len(sequence)}\t.\t+\t.\t{names}\n"
            genes.append(lines)
        sequence += random_bases(_BASES_AFTER_LAST_GENE, rng).tobytes()
        records.append(b">%b\n%b\n" % (contig.encode(), sequence))
    fasta.write_bytes(b"".join(records))
    all_genes.write_text("".join(genes))
    annotation.write_text("".join(lines for number, lines in enumerate(genes) if number % UNANNOTATED_EVERY))


def _random_sequence(lengths: tuple[int, int], rng: np.random.Generator) -> bytes:
    """Return random bases, whose number is drawn from the half-open range `lengths`."""
    length = int(rng.integers(*lengths))
    return random_bases(length, rng).tobytes()
