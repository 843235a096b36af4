"""Which strand a library's first mates come from: the evidence, and the decision."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from mpirna.formats.arrays import Ints, Mask
from mpirna.formats.genome import Genome
from mpirna.formats.records import REVERSE, SECOND
from mpirna.genomics.aligned_reads import AlignedReads
from mpirna.genomics.genes import Genes
from mpirna.genomics.intervals import overlapping

FEWEST_READS = 100
STRANDED_SHARE = 0.8
UNSTRANDED_SHARE = 0.65


class ExonStrands:
    def __init__(self, genes: Genes, genome: Genome) -> None:
        self._genome = genome
        self._plus, self._minus = (genes.covered_sites(strand, genome) for strand in "+-")

    def evidence(self, reads: AlignedReads) -> dict[str, Mask]:
        """The unique reads whose first mate starts in exons of one strand only: on that strand, or on the other."""
        flags = reads.heads["flag"]
        sites = self._genome.sites(reads.heads["contig"], reads.heads["position"])
        on_plus, on_minus = (overlapping(sites, sites + 1, exons) for exons in (self._plus, self._minus))
        telling = reads.is_mapped & reads.is_primary & (flags & SECOND == 0) & (on_plus != on_minus)
        agrees = on_minus == (flags & REVERSE != 0)
        return {
            "forward_reads": reads.any(telling & agrees) & reads.uniquely_mapped,
            "reverse_reads": reads.any(telling & ~agrees) & reads.uniquely_mapped,
        }


class Decision(NamedTuple):
    strandedness: str
    source: str
    """chemistry, flag, sheet, inferred, consensus or default"""
    doubt: str = ""
    contradiction: str = ""
    """Why the sample must fail. It is counted as its reads look all the same, so that going on takes no work."""


def infer(forward: int, reverse: int) -> str | None:
    """None if the reads are too few, or lean one way without being clear."""
    if forward + reverse < FEWEST_READS:
        return None
    share = max(forward, reverse) / (forward + reverse)
    if share >= STRANDED_SHARE:
        return "forward" if forward > reverse else "reverse"
    return "unstranded" if share <= UNSTRANDED_SHARE else None


def decide(given: Sequence[str], source: str, forward: Ints, reverse: Ints) -> list[Decision]:
    """`given` is each sample's strandedness from `source`, or "auto"."""
    inferred = list(map(infer, forward.tolist(), reverse.tolist()))
    votes = Counter(filter(None, inferred)).most_common(2)
    has_winner = len(votes) == 1 or (len(votes) == 2 and votes[0][1] > votes[1][1])
    consensus = votes[0][0] if has_winner else infer(int(forward.sum()), int(reverse.sum()))

    def one(wish: str, found: str | None) -> Decision:
        if source == "sheet" and wish in ("forward", "reverse") and found and found != wish:
            contradiction = (
                f"the sheet says {wish}, but the reads are {found}, so many would not be counted. Write {found} or "
                f"auto there, and the run goes on without aligning again. Or insist with --strandedness {wish}"
            )
            return Decision(found, "inferred", contradiction, f"{contradiction}.")
        if wish != "auto":
            doubt = f"counted as {wish}, as the {source} says, but the reads look {found}"
            return Decision(wish, source, doubt if found not in (None, wish) else "")
        if found:
            differs = found != consensus and len(votes) > 1
            return Decision(found, "inferred", f"found to be {found}, unlike other samples" if differs else "")
        if consensus:
            return Decision(consensus, "consensus")
        return Decision(
            "unstranded", "default", "counted as unstranded for want of clear evidence (see --strandedness)"
        )

    return list(map(one, given, inferred))
