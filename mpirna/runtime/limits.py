"""The sizes that work is cut into."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self


@dataclass(frozen=True)
class Limits:
    """The sizes of the pieces of work, and some time limits.

    Tests shrink them through MPIRNA_LIMITS, a JSON object, so that small data crosses every boundary.
    """

    batch_bytes: int = 16 << 20
    """The size of a batch of alignment records."""
    block_bytes: int = 1 << 20
    """The size of the blocks that a shuffle sends and stores."""
    round_bytes: int = 32 << 20
    """How much a rank sends in a shuffle before it waits for its peers to take some."""
    run_bytes: int = 128 << 20
    """How much a rank sorts into buckets at once."""
    distinct_bytes: int = 48 << 20
    """The size of a batch of reads, among which equal ones are aligned once."""
    idle_share: float = 0.35
    """A rank that works for less than this share of the time while reads arrive aligns some without sorting them."""
    spare_scratch_share: float = 0.5
    """The share of the scratch beyond its plan in which `count` may let reads wait. Other jobs may need the rest."""
    mixed_samples: int = 8
    """The most samples whose alignments `count` takes in the order of aligning. Those of more are sorted by sample."""
    part_records: int = 200_000
    """The records in one part of a sorted BAM file."""
    duplicate_bucket_records: int = 500_000
    """The records in one bucket of the shuffles that find duplicates or count molecules and alleles."""
    span_bytes: int = 4 << 20
    """The size of the span of a BAM or CRAM file that one rank reads."""
    filter_bytes: int = 1 << 20
    """The size of the piece of a cohort's compressed calls that one rank filters."""
    wave_bytes: int = 500 << 20
    """The input per rank that `count` takes between checkpoints."""
    waiting_bytes: int = 200 << 20
    """Samples with this much input in all may wait to be called, however small the largest is."""
    index_block: int = 4 << 20
    """The entries of a suffix array that a rank rewrites at once."""
    spare_junctions: int = 1_000_000
    """How many more junctions the index in shared memory has room for. For more than that, it is read again."""
    beat_seconds: float = 2
    """How often a job shows that it still uses its output folder."""
    silence_seconds: float = 300
    """A node that is not heard from for this long is taken to be lost."""
    ranks_per_node: int = 0
    """If it is set, a machine is cut into nodes of this many ranks, which share nothing. Zero leaves it whole."""

    # Only the limits below can change a call.
    region_records: int = 60_000
    """The records in a region that GATK prepares for calling."""
    region_stretch: float = 8
    """How many times its usual size a region may reach in order to end where no read spans.

    It is large because overhangs are clipped by a region's own introns.
    """
    shard_cost: int = 16_000
    """The work in one shard of variant calling."""
    fewest_shard_bins: int = 32
    """A shard cut among reads has at least this many bins, or its halos would be most of its work."""
    joint_calls: int = 200
    """The average number of calls that a sample has in a region of joint genotyping."""
    joint_genotypes: int = 400_000
    """The most that such a region holds, roughly: its samples times its variant sites, and its gVCF records."""

    @property
    def for_reads(self) -> Self:
        """The limits for sorting reads. Its runs are smaller, since the reader and STAR take memory too."""
        return replace(self, run_bytes=self.run_bytes // 4)

    def input_in_flight(self, sizes: Sequence[int]) -> int:
        """Return the most input that may be on scratch at once, of samples with these sizes. Any two of them fit."""
        two_largest = sum(sorted(sizes)[-2:])
        may_wait = min(sum(sizes), self.waiting_bytes)
        return max(two_largest, may_wait)

    @classmethod
    def from_environment(cls) -> Self:
        """Return the default limits, with any changes that MPIRNA_LIMITS makes."""
        return cls(**json.loads(os.environ.get("MPIRNA_LIMITS", "{}")))
