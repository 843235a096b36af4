"""The sizes that work is cut into."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Limits:
    """Tests shrink them through MPIRNA_LIMITS, a JSON object, so that small data crosses every boundary."""

    batch_bytes: int = 16 << 20
    block_bytes: int = 1 << 20
    round_bytes: int = 32 << 20
    """What a rank has sent in a shuffle before it waits for its peers to take some."""
    run_bytes: int = 128 << 20
    """What it sorts into buckets at once."""
    part_records: int = 200_000
    duplicate_bucket_records: int = 500_000
    span_bytes: int = 4 << 20
    """Of a BAM or CRAM file, read by one rank."""
    filter_bytes: int = 1 << 20
    """Of a cohort's compressed calls, filtered by one rank."""
    wave_bytes: int = 500 << 20
    """The input per rank that `count` takes between checkpoints."""
    waiting_bytes: int = 200 << 20
    """Samples with so much input in all may wait to be called, however small the largest is."""
    index_block: int = 4 << 20
    """The entries of a suffix array that a rank rewrites at once."""
    spare_junctions: int = 1_000_000
    """A segment has room for so many new ones. For more, the index is read again."""
    beat_seconds: float = 2
    """How often a job shows that it still uses its output folder."""
    silence_seconds: float = 300
    """A node that is not heard from for this long is taken to be lost."""
    ranks_per_node: int = 0
    """Cuts a machine into several nodes that share nothing. Zero leaves it whole."""

    # Only the limits below can change a call.
    region_records: int = 60_000
    region_stretch: float = 8
    """Overhangs are clipped by a region's own introns, so a region grows far to end where no read spans."""
    shard_cost: int = 16_000
    fewest_shard_bins: int = 32
    """A shard cut among reads is at least this long, or its halos would be most of its work."""
    joint_calls: int = 200
    """A sample's calls in a region of joint genotyping, on average."""
    joint_genotypes: int = 400_000
    """The most that it holds, roughly: its samples times its variant sites, and its gVCF records."""

    def input_in_flight(self, sizes: Sequence[int]) -> int:
        """The most input that may be on scratch at once, of samples with these sizes. Any two of them fit."""
        return max(sum(sorted(sizes)[-2:]), min(sum(sizes), self.waiting_bytes))

    @classmethod
    def from_environment(cls) -> Self:
        return cls(**json.loads(os.environ.get("MPIRNA_LIMITS", "{}")))
