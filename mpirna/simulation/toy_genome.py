"""A small random genome with spliced genes, so that the demo needs no download."""

from pathlib import Path

import numpy as np

from mpirna.simulation.individual import random_bases

CONTIGS = ("chr1", "chr2", "chr3")
GENES_PER_CONTIG = 12
UNANNOTATED_EVERY = 4
"""Every so many genes are missing from the annotation, which leaves junctions for the first pass to find."""


def write_toy_genome(fasta: Path, all_genes: Path, annotation: Path, seed: int) -> None:
    rng = np.random.default_rng(seed)
    records = []
    genes: list[str] = []
    for contig in CONTIGS:
        sequence = b""
        for _ in range(GENES_PER_CONTIG):
            sequence += random_bases(int(rng.integers(300, 4000)), rng).tobytes()
            names = f'gene_id "G{len(genes) + 1}"; transcript_id "T{len(genes) + 1}";'
            lines = ""
            for exon in range(rng.integers(2, 7)):
                if exon:
                    sequence += b"GT" + random_bases(int(rng.integers(80, 1500)), rng).tobytes() + b"AG"
                start = len(sequence) + 1
                sequence += random_bases(int(rng.integers(100, 800)), rng).tobytes()
                lines += f"{contig}\tsimulated\texon\t{start}\t{len(sequence)}\t.\t+\t.\t{names}\n"
            genes.append(lines)
        records.append(b">%b\n%b%b\n" % (contig.encode(), sequence, random_bases(500, rng).tobytes()))
    fasta.write_bytes(b"".join(records))
    all_genes.write_text("".join(genes))
    annotation.write_text("".join(lines for number, lines in enumerate(genes) if number % UNANNOTATED_EVERY))
