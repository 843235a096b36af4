"""HTSeq's htseq-count."""

from typing import ClassVar

import numpy as np

from mpirna.tools.counter import Counter, CounterCall, Counts
from mpirna.tools.plugins import CHUNK_DEPENDENT, OWNED, Setup

_STRANDS = {"unstranded": "no", "forward": "yes", "reverse": "reverse"}


class HtSeq(Counter):
    """The htseq-count counter."""

    program = "htseq-count"
    how_to_get = "Install it (pip install HTSeq, or mpirna's extra 'htseq')"
    refused: ClassVar = {
        "-s --stranded": "--strandedness sets it",
        "-f --format -r --order -o -p --samout-format -d --delimiter -c --counts_output --counts-output-sparse -n "
        "--nprocesses --append-output --additional-attr --add-chromosome-info --feature-query --with-header": OWNED,
    }
    # Batches are large because htseq-count is slow to load a large annotation.
    batch_reads = 4_000_000
    compression = 1
    needs_strands = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        chosen_types = self.take_values("-t", "--type")
        self.feature_types = chosen_types or ["exon"]
        self.falls_back_on_cds = not chosen_types
        attributes = self.take_values("-i", "--idattr") or ["gene_id"]
        self.attribute = attributes[0]
        if len(attributes) > 1:
            self.refuse("a second -i", "a gene has one id")
        for mode in self.take_values("--nonunique"):
            if mode in ("random", "fraction"):
                self.refuse(f"--nonunique {mode}", CHUNK_DEPENDENT)
            self.arguments += ["--nonunique", mode]

    def count(self, call: CounterCall) -> Counts:
        options = ["--quiet", "--order", "name", "--stranded", _STRANDS[call.strandedness], "-c", "counts.tsv"]
        self.run([self.path, *self.arguments, *options, *call.bams, call.gtf], call.folder)
        lines = (call.folder / "counts.tsv").read_text().splitlines()
        # A gene's line starts with its number, and a total's with two underscores.
        gene_lines = [line for line in lines if line[:1].isdigit()]
        table = np.loadtxt(gene_lines, np.int64, ndmin=2)
        total_rows = (line.removeprefix("__").split("\t") for line in lines if line.startswith("__"))
        totals = {name.lower(): np.array(row, np.int64) for name, *row in total_rows}
        return Counts(table[:, 0], table[:, 1:], totals)
