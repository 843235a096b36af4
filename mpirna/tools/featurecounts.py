"""Subread's featureCounts."""

import re
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from mpirna.tools.counter import Counter, CounterCall, Counts
from mpirna.tools.plugins import CHUNK_DEPENDENT, OWNED, Setup

_STRANDS = {"unstranded": "0", "forward": "1", "reverse": "2"}
_COLUMNS_BEFORE_COUNTS, _MAX_COLUMNS = 6, 64


class FeatureCounts(Counter):
    program = "featureCounts"
    how_to_get = "Install it (Debian: apt install subread)"
    version_flag = "-v"
    is_quick = True
    refused: ClassVar = {
        "--fraction": f"its sums are rounded, and so {CHUNK_DEPENDENT}",
        "-s": "--strandedness sets it",
        "-a -o -F -A -f -J -G -p -T -L -R -v --countReadPairs --extraAttributes --byReadGroup --Rpath --tmpDir": OWNED,
    }

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        chosen_types = self.take_values("-t")
        self.feature_types = ["exon", *chosen_types][-1].split(",")
        self.falls_back_on_cds = not chosen_types
        self.attribute = ["gene_id", *self.take_values("-g")][-1]
        self.needs_bases = bool(self.arguments)

    def count(self, call: CounterCall) -> Counts:
        return self._count(call, [call.strandedness])[0]

    def count_as_each(self, call: CounterCall, strands: Sequence[str]) -> list[Counts]:
        """One run loads the annotation once. But it holds a number for every exon and file."""
        if len(call.bams) * len(strands) > _MAX_COLUMNS:
            return super().count_as_each(call, strands)
        return self._count(call, strands)

    def _count(self, call: CounterCall, strands: Sequence[str]) -> list[Counts]:
        # From 2.0.2 on, -p alone counts each mate.
        counts_mates = [int(number) for number in re.findall(r"\d+", self.version)] >= [2, 0, 2]
        pairs = [] if not call.paired else ["-p", "--countReadPairs"] if counts_mates else ["-p"]
        bams, ways = [*call.bams] * len(strands), ",".join(_STRANDS[own] for own in strands for _ in call.bams)
        options = ["-a", call.gtf, "-o", "counts", "-s", ways, "-T", str(self.setup.threads)]
        self.run([self.path, *self.arguments, *options, *pairs, *bams], call.folder)
        columns = [0, *range(_COLUMNS_BEFORE_COUNTS, _COLUMNS_BEFORE_COUNTS + len(bams))]
        table = np.loadtxt(call.folder / "counts", np.int64, None, "\t", skiprows=2, usecols=columns, ndmin=2)
        rows = (line.split("\t") for line in (call.folder / "counts.summary").read_text().splitlines()[1:])
        totals = {name.lower(): np.array(row, np.int64).reshape(len(strands), -1) for name, *row in rows}
        return [
            Counts(table[:, 0], part, {name: own[n] for name, own in totals.items()})
            for n, part in enumerate(np.hsplit(table[:, 1:], len(strands)))
        ]
