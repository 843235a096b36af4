"""Subread's featureCounts."""

import re
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from mpirna.tools.counter import Counter, CounterCall, Counts
from mpirna.tools.plugins import CHUNK_DEPENDENT, OWNED, Setup

_STRANDS = {"unstranded": "0", "forward": "1", "reverse": "2"}
_COLUMNS_BEFORE_COUNTS = 6
_MAX_COLUMNS = 64


class FeatureCounts(Counter):
    """The featureCounts counter."""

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
        self.feature_types = chosen_types[-1].split(",") if chosen_types else ["exon"]
        self.falls_back_on_cds = not chosen_types
        chosen_attributes = self.take_values("-g")
        self.attribute = chosen_attributes[-1] if chosen_attributes else "gene_id"
        self.needs_bases = bool(self.arguments)

    def count(self, call: CounterCall) -> Counts:
        return self._count(call, [call.strandedness])[0]

    def count_as_each(self, call: CounterCall, strands: Sequence[str]) -> list[Counts]:
        """Return the counts for each strandedness, from a single run unless that would have too many columns.

        A single run loads the annotation only once, but it holds a number for every exon and column.
        """
        if len(call.bams) * len(strands) > _MAX_COLUMNS:
            return super().count_as_each(call, strands)
        return self._count(call, strands)

    def _count(self, call: CounterCall, strands: Sequence[str]) -> list[Counts]:
        """Count in one run, which is given every BAM file once for each strandedness."""
        version = [int(number) for number in re.findall(r"\d+", self.version)]
        pair_options: list[str] = []
        if call.paired:
            pair_options.append("-p")
            # From 2.0.2 on, -p alone counts each mate.
            if version >= [2, 0, 2]:
                pair_options.append("--countReadPairs")
        bams = list(call.bams) * len(strands)
        strand_codes = ",".join(_STRANDS[strandedness] for strandedness in strands for _ in call.bams)
        options = ["-a", call.gtf, "-o", "counts", "-s", strand_codes, "-T", str(self.setup.threads)]
        self.run([self.path, *self.arguments, *options, *pair_options, *bams], call.folder)

        # The first column has the genes' numbers.
        columns = [0, *range(_COLUMNS_BEFORE_COUNTS, _COLUMNS_BEFORE_COUNTS + len(bams))]
        table = np.loadtxt(
            call.folder / "counts", np.int64, comments=None, delimiter="\t", skiprows=2, usecols=columns, ndmin=2
        )
        summary_lines = (call.folder / "counts.summary").read_text().splitlines()[1:]
        summary_rows = (line.split("\t") for line in summary_lines)
        # Each total has a row per strandedness and a column per BAM file.
        totals = {name.lower(): np.array(row, np.int64).reshape(len(strands), -1) for name, *row in summary_rows}
        counts: list[Counts] = []
        for index, strand_table in enumerate(np.hsplit(table[:, 1:], len(strands))):
            strand_totals = {name: values[index] for name, values in totals.items()}
            counts.append(Counts(table[:, 0], strand_table, strand_totals))
        return counts
