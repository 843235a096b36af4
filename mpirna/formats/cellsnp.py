"""Alleles by cell, in the layout of cellsnp-lite, which vireo reads."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mpirna.formats.arrays import Ints
from mpirna.formats.genome import Genome
from mpirna.formats.sites.snps import Snps
from mpirna.formats.vcf import write_compressed

_LAYERS = {"AD": "ALT", "DP": "REF or ALT", "OTH": "another base"}
FILES = tuple(
    f"cellsnp/cellSNP.{name}" for name in ("base.vcf.gz", "samples.tsv", *(f"tag.{name}.mtx" for name in _LAYERS))
)


def write_cellsnp(files: Sequence[Path], entries: Ints, cells: Sequence[str], snps: Snps, genome: Genome) -> None:
    """`entries` has the rows site, cell, count, and 0, 1 or 2 for REF, ALT or another. Only its sites get a row."""
    from scipy import io, sparse  # It would slow the start of every run.

    (sites, rows), (columns, counts, kinds) = np.unique(entries[0], return_inverse=True), entries[1:]
    layers = [
        sparse.csr_array((counts[chosen], (rows[chosen], columns[chosen])), (len(sites), len(cells)))
        for chosen in (kinds == 1, kinds < 2, kinds == 2)
    ]
    lines = ["##fileformat=VCFv4.2", *(f"##contig=<ID={name}>" for name in genome.names)]
    lines += [f'##INFO=<ID={name},Number=1,Type=Integer,Description="With {what}">' for name, what in _LAYERS.items()]
    lines += ["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO"]
    totals = zip(snps.take(sites).described(genome), *(layer.sum(axis=1).tolist() for layer in layers), strict=True)
    lines += ["\t".join([*map(str, snp), f".\tPASS\tAD={ad};DP={dp};OTH={other}"]) for snp, ad, dp, other in totals]
    write_compressed(files[0], (f"{line}\n".encode() for line in lines))
    # vireo would cut a name at a space or a #.
    files[1].write_text("".join(re.sub(r"[\s#]", "_", name) + "\n" for name in cells), encoding="utf-8")
    for path, layer in zip(files[2:], layers, strict=True):
        with path.open("wb") as file:
            io.mmwrite(file, layer, field="integer", symmetry="general")
