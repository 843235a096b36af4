"""Which strand a library's first mates come from: the evidence, and the one way to decide from it."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mpirna.formats.arrays import Mask
from mpirna.formats.genome import Genome
from mpirna.formats.records import REVERSE, SECOND
from mpirna.genomics.aligned_reads import AlignedReads
from mpirna.genomics.gene_map import EXON_MINUS, EXON_PLUS, GeneMap

STRANDS = ("unstranded", "forward", "reverse")
FORWARD_READS = "forward_reads"
REVERSE_READS = "reverse_reads"
MIN_READS = 100
MIN_STRANDED_SHARE = 0.8
MAX_UNSTRANDED_SHARE = 0.65
_STANDARD_DEVIATIONS = 3


def strand_informative_reads(reads: AlignedReads, genome: Genome, gene_map: GeneMap) -> dict[str, Mask]:
    """Find the unique reads whose first mate starts in exons of one strand only.

    Return which of them lie on that strand, and which on the other.
    """
    flags = reads.heads["flag"]
    firsts = np.flatnonzero(reads.is_mapped & reads.is_primary & (flags & SECOND == 0))
    sites = genome.sites(reads.heads["contig"][firsts], reads.heads["position"][firsts])
    exon_strands = np.zeros(len(flags), np.int64)
    exon_strands[firsts] = gene_map.flags_at(sites) & (EXON_PLUS | EXON_MINUS)
    is_reversed = flags & REVERSE != 0
    is_sense = exon_strands == np.where(is_reversed, EXON_MINUS, EXON_PLUS)
    is_antisense = exon_strands == np.where(is_reversed, EXON_PLUS, EXON_MINUS)
    return {
        FORWARD_READS: reads.any(is_sense) & reads.uniquely_mapped,
        REVERSE_READS: reads.any(is_antisense) & reads.uniquely_mapped,
    }


class StrandEvidence(NamedTuple):
    """The numbers of a sample's telling reads."""

    forward: int
    reverse: int

    @classmethod
    def among(cls, values: Mapping[str, Any]) -> "StrandEvidence":
        """Pick it from a sample's facts or sums."""
        return cls(*(int(np.sum(values.get(name, 0))) for name in (FORWARD_READS, REVERSE_READS)))

    def facts(self) -> dict[str, int]:
        return {FORWARD_READS: self.forward, REVERSE_READS: self.reverse}

    @property
    def strandedness(self) -> str | None:
        """What the reads look like. It is None if they are too few, or lean one way without being clear."""
        total = self.forward + self.reverse
        if total < MIN_READS:
            return None
        share = max(self) / total
        if share >= MIN_STRANDED_SHARE:
            return "forward" if self.forward > self.reverse else "reverse"
        return "unstranded" if share <= MAX_UNSTRANDED_SHARE else None

    @property
    def is_settled(self) -> bool:
        """Whether more reads of the same library are unlikely to change what they look like."""
        variance = self.forward * self.reverse / max(self.forward + self.reverse, 1)
        margin = math.ceil(_STANDARD_DEVIATIONS * math.sqrt(variance))
        more_forward = StrandEvidence(self.forward + margin, self.reverse - margin)
        more_reverse = StrandEvidence(self.forward - margin, self.reverse + margin)
        return more_forward.strandedness == more_reverse.strandedness == self.strandedness


class Given(NamedTuple):
    """What the user says of a sample."""

    strandedness: str
    """One of STRANDS, or auto."""
    source: str
    """chemistry, flag or sheet"""

    def is_contradicted_by(self, found: str | None) -> bool:
        """Tell whether following the sheet would lose many reads. Only the flag and the chemistry may insist."""
        is_stranded = self.strandedness in ("forward", "reverse")
        return self.source == "sheet" and is_stranded and found not in (None, self.strandedness)

    def possible_outcomes(self, evidence: StrandEvidence) -> tuple[str, ...]:
        """Return each strandedness that `decide` can give the sample, whatever the other samples are."""
        found = evidence.strandedness
        if found and (self.strandedness == "auto" or self.is_contradicted_by(found)):
            return (found,)
        return STRANDS if self.strandedness == "auto" else (self.strandedness,)


class Decision(NamedTuple):
    strandedness: str
    source: str
    """chemistry, flag, sheet, inferred, consensus or default"""
    doubt: str = ""
    contradiction: str = ""
    """Why the sample must fail. It is counted as its reads look all the same, so that going on takes no work."""


def decide(given: Sequence[Given], evidence: Sequence[StrandEvidence]) -> list[Decision]:
    """Decide for all samples of a run. One with unclear evidence follows the others."""
    inferred = [reads.strandedness for reads in evidence]
    votes = Counter(filter(None, inferred)).most_common(2)
    has_winner = len(votes) == 1 or (len(votes) == 2 and votes[0][1] > votes[1][1])
    pooled = StrandEvidence(sum(reads.forward for reads in evidence), sum(reads.reverse for reads in evidence))
    consensus = votes[0][0] if has_winner else pooled.strandedness

    def decide_one(said: Given, found: str | None) -> Decision:
        wish = said.strandedness
        if found and said.is_contradicted_by(found):
            contradiction = (
                f"the sheet says {wish}, but the reads are {found}, so many would not be counted. Write {found} or "
                f"auto there, and the run goes on without aligning again. Or insist with --strandedness {wish}"
            )
            return Decision(found, "inferred", contradiction, f"{contradiction}.")
        if wish != "auto":
            doubt = f"counted as {wish}, as the {said.source} says, but the reads look {found}"
            return Decision(wish, said.source, doubt if found not in (None, wish) else "")
        if found:
            differs = found != consensus and len(votes) > 1
            return Decision(found, "inferred", f"found to be {found}, unlike other samples" if differs else "")
        if consensus:
            return Decision(consensus, "consensus")
        doubt = "counted as unstranded for want of clear evidence (see --strandedness)"
        return Decision("unstranded", "default", doubt)

    return list(map(decide_one, given, inferred))
