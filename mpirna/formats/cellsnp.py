"""Alleles by cell, in the layout of cellsnp-lite, which vireo reads."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mpirna.formats.arrays import Ints
from mpirna.formats.genome import Genome
from mpirna.formats.sites.snps import Snps
from mpirna.formats.vcf import write_compressed

_ALT = 1
_OTHER_BASE = 2
_LAYERS = {"AD": "ALT", "DP": "REF or ALT", "OTH": "another base"}
FILES = tuple(
    f"cellsnp/cellSNP.{name}" for name in ("base.vcf.gz", "samples.tsv", *(f"tag.{name}.mtx" for name in _LAYERS))
)


def write_cellsnp(files: Sequence[Path], entries: Ints, cells: Sequence[str], snps: Snps, genome: Genome) -> None:
    """Write the sites, the cells' names and the three matrices to `files`, which are in the order of `FILES`.

    `entries` has four rows: the site, the cell, the count, and the allele (0 for REF, 1 for ALT, 2 for another base).
    Only the sites in `entries` get a row in the output.
    """
    # At the top of the file, this import would slow the start of every run.
    from scipy import io, sparse

    sites, rows = np.unique(entries[0], return_inverse=True)
    columns, counts, alleles = entries[1:]
    layers = [
        sparse.csr_array((counts[chosen], (rows[chosen], columns[chosen])), (len(sites), len(cells)))
        for chosen in (alleles == _ALT, alleles < _OTHER_BASE, alleles == _OTHER_BASE)
    ]

    lines = ["##fileformat=VCFv4.2"]
    lines += [f"##contig=<ID={name}>" for name in genome.names]
    lines += [f'##INFO=<ID={name},Number=1,Type=Integer,Description="With {what}">' for name, what in _LAYERS.items()]
    lines.append("#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO")
    totals = (layer.sum(axis=1).tolist() for layer in layers)
    for snp, ad, dp, other in zip(snps.take(sites).described(genome), *totals, strict=True):
        lines.append("\t".join([*map(str, snp), f".\tPASS\tAD={ad};DP={dp};OTH={other}"]))
    write_compressed(files[0], (f"{line}\n".encode() for line in lines))

    # vireo would cut a name at a space or a #.
    files[1].write_text("".join(re.sub(r"[\s#]", "_", name) + "\n" for name in cells), encoding="utf-8")
    for path, layer in zip(files[2:], layers, strict=True):
        with path.open("wb") as file:
            io.mmwrite(file, layer, field="integer", symmetry="general")
