"""Splice junctions from alignments, as rows in genome-wide sites, and what the genome and its genes say of them."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from mpirna.formats.arrays import Ints, Mask, indices_in, members_of, run_edges, summed
from mpirna.formats.genome import Genome
from mpirna.formats.records import Records
from mpirna.genomics import junctions as star
from mpirna.genomics.transcripts import _blocks
from mpirna.genomics.transcripts.annotation import GENE, MINUS, NO_STRAND, PLUS, STRAND, STRAND_SIGNS, Transcripts

ROW_WIDTH = 5
FIRST, LAST, UNIQUE, MULTIPLE, OVERHANG = range(ROW_WIDTH)
"""The columns of a junction: its intron's first and last site, its reads, and their longest overhang."""
KEY_COLUMNS = 2
MOTIFS = ("other", "GT/AG", "CT/AC", "GC/AG", "CT/GC", "AT/AC", "GT/AT")
"""An intron's first and last two bases on the plus strand, in the order of STAR's numbers for them."""
_BED_COLUMNS = 12
_BED_CONTIG, _BED_START, _BED_END = range(3)
_BED_SCORE = 4
_BED_BLOCK_STARTS = 11
_MOTIFS_ON_OWN_STRAND = ("other", "GT/AG", "GC/AG", "AT/AC")


def junctions_of(records: Records, genome: Genome) -> Ints:
    """Return the summed rows of some whole templates."""
    edges = run_edges(records.templates)
    rows = _blocks.junctions(records.data, records.offsets, edges, genome.starts, genome.lengths)
    return summed(rows, KEY_COLUMNS, max_columns=1)


def introns_in_table(table: str, genome: Genome) -> Ints:
    """Return the first and the last site of each intron in a table of STAR's."""
    starts = dict(zip(genome.names, genome.starts.tolist(), strict=True))
    return star.introns_in(table, starts)[:, :KEY_COLUMNS]


def are_among(rows: Ints, introns: Ints) -> Mask:
    """Tell for each junction whether it is one of these introns."""
    return indices_in(summed(introns[:, :KEY_COLUMNS], KEY_COLUMNS), rows[:, :KEY_COLUMNS]) >= 0


def passing_star_filters(rows: Ints, known_introns: Ints, genome: Genome) -> Ints:
    """Return those of a sample's junctions that STAR would list, if its index had the `known_introns`."""
    # The sites stand in for positions on a single contig, since STAR measures its distances along the whole genome.
    table = np.zeros((len(rows), star.COLUMN_COUNT), np.int64)
    shared_columns = [star.START, star.END, star.UNIQUE, star.MULTIPLE, star.OVERHANG]
    table[:, shared_columns] = rows
    table[:, star.MOTIF] = motifs_of(rows, genome)
    table[:, star.ANNOTATED] = are_among(rows, known_introns)
    return star.Junctions(table).filtered([0]).rows[:, shared_columns]


def motifs_of(rows: Ints, genome: Genome) -> Ints:
    """Return the index in MOTIFS of each junction's motif."""
    sites = np.column_stack([rows[:, FIRST], rows[:, FIRST] + 1, rows[:, LAST] - 1, rows[:, LAST]])
    letters = genome.bases[sites].view("S4")[:, 0]
    motifs = np.zeros(len(rows), np.int64)
    for number, motif in enumerate(MOTIFS[1:], 1):
        motifs[letters == motif.replace("/", "").encode()] = number
    return motifs


def strands_of(rows: Ints, transcripts: Transcripts, genome: Genome) -> Ints:
    """Return each junction's strand by its motif, or if that is not a canonical one, by the annotation."""
    motifs = motifs_of(rows, genome)
    strands = np.where(motifs % 2, PLUS, MINUS)
    strands[motifs == 0] = NO_STRAND
    doubtful = np.flatnonzero(motifs == 0)
    indices, introns = _annotated_with_same(FIRST, rows[doubtful], transcripts)
    is_same = introns[:, LAST] == rows[doubtful[indices], LAST]
    strands[doubtful[indices[is_same]]] = introns[is_same, -1]
    return strands


def names_of(rows: Ints, genome: Genome) -> list[str]:
    """Return CONTIG:START-END for each junction, with its intron's first and last base counted from one."""
    return [f"{contig}:{start}-{end}" for contig, start, end in _loci_of(rows, genome)]


def descriptions_of(rows: Ints, transcripts: Transcripts, genome: Genome) -> dict[str, list[str] | Ints]:
    """Return the columns that describe these junctions."""
    contigs = genome.contigs_at(rows[:, FIRST])
    strands = strands_of(rows, transcripts, genome)
    gene_ids = [""] * len(rows)
    gene_names = [""] * len(rows)
    names = transcripts.names
    for index, gene in _genes_of(rows, strands, transcripts).tolist():
        separator = ";" if gene_ids[index] else ""
        gene_ids[index] += separator + names.genes[gene]
        gene_names[index] += separator + names.gene_names[gene]
    return {
        "contig": [genome.names[contig] for contig in contigs.tolist()],
        "start": rows[:, FIRST] - genome.starts[contigs] + 1,
        "end": rows[:, LAST] - genome.starts[contigs] + 1,
        "strand": [STRAND_SIGNS[strand] for strand in strands.tolist()],
        "motif": [_MOTIFS_ON_OWN_STRAND[(motif + 1) // 2] for motif in motifs_of(rows, genome).tolist()],
        "annotated": 1 * are_among(rows, transcripts.introns),
        "gene_id": gene_ids,
        "gene_name": gene_names,
    }


def leafcutter_lines(rows: Ints, transcripts: Transcripts, genome: Genome) -> Iterator[str]:
    """Yield a line of BED12 for each junction, as regtools writes them. Its two blocks flank the intron."""
    contigs = genome.contigs_at(rows[:, FIRST])
    firsts, lasts = rows[:, :KEY_COLUMNS].T - genome.starts[contigs]
    room = np.minimum(firsts, genome.lengths[contigs] - lasts - 1)
    anchors = np.clip(rows[:, OVERHANG], 1, room).tolist()
    signs = ["?+-"[strand] for strand in strands_of(rows, transcripts, genome).tolist()]
    for (contig, first, last), reads, anchor, sign in zip(
        _loci_of(rows, genome), rows[:, UNIQUE].tolist(), anchors, signs, strict=True
    ):
        start = first - 1 - anchor
        span = f"{start}\t{last + anchor}"
        blocks = f"2\t{anchor},{anchor}\t0,{last - start}"
        yield f"{contig}\t{span}\t{contig}:{first}-{last}\t{reads}\t{sign}\t{span}\t255,0,0\t{blocks}\n"


def read_leafcutter_file(path: Path, genome: Genome) -> Ints:
    """Return the first three columns of the junctions that `leafcutter_lines` gave."""
    words = path.read_bytes().split()

    def column(index: int, parse: Callable[[bytes], int] = int) -> Ints:
        return np.fromiter(map(parse, words[index::_BED_COLUMNS]), np.int64)

    contig_starts = column(_BED_CONTIG, genome.start_of.__getitem__)
    starts = column(_BED_START)
    ends = column(_BED_END)
    reads = column(_BED_SCORE)
    second_blocks = column(_BED_BLOCK_STARTS, lambda text: int(text.removeprefix(b"0,")))
    anchors = ends - starts - second_blocks
    return np.column_stack([contig_starts + starts + anchors, contig_starts + ends - anchors - 1, reads])


def _loci_of(rows: Ints, genome: Genome) -> Iterator[tuple[str, int, int]]:
    """Return each junction's contig, and its intron's first and last base counted from one."""
    contigs = genome.contigs_at(rows[:, FIRST])
    firsts, lasts = (rows[:, :KEY_COLUMNS].T - genome.starts[contigs] + 1).tolist()
    return zip(map(genome.names.__getitem__, contigs.tolist()), firsts, lasts, strict=True)


def _annotated_with_same(column: int, rows: Ints, transcripts: Transcripts) -> tuple[Ints, Ints]:
    """Return a junction's index and an intron's row, for each annotated intron with its FIRST or its LAST site."""
    introns = transcripts.introns[np.argsort(transcripts.introns[:, column], kind="stable")]
    firsts = np.searchsorted(introns[:, column], rows[:, column])
    indices, steps = members_of(np.searchsorted(introns[:, column], rows[:, column], side="right") - firsts)
    return indices, introns[firsts[indices] + steps]


def _genes_of(rows: Ints, strands: Ints, transcripts: Transcripts) -> Ints:
    """Return sorted rows of a junction's index and a gene.

    A junction's genes are those that have its intron. Failing that, they are those that have one of its splice sites,
    and failing that too, those on its strand in which it starts or ends.
    """
    same_intron, same_site, around = range(3)
    found = []
    for column in (FIRST, LAST):
        indices, introns = _annotated_with_same(column, rows, transcripts)
        is_same = (introns[:, :KEY_COLUMNS] == rows[indices, :KEY_COLUMNS]).all(axis=1)
        found.append(np.column_stack([indices, np.where(is_same, same_intron, same_site), introns[:, KEY_COLUMNS]]))
    undecided = np.setdiff1d(np.arange(len(rows)), np.concatenate(found)[:, 0])
    for column in (FIRST, LAST):
        indices, pieces = transcripts.pieces_around(rows[undecided, column])
        indices = undecided[indices]
        is_opposite = strands[indices] + pieces[:, STRAND] == PLUS + MINUS
        found.append(np.column_stack([indices, np.full(len(indices), around), pieces[:, GENE]])[~is_opposite])
    indices, ranks, genes = summed(np.concatenate(found), key_columns=3).T
    is_best = ranks == ranks[np.searchsorted(indices, indices)]
    best: Ints = np.column_stack([indices, genes])[is_best]
    return best
