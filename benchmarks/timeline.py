"""Draw what each rank did, from a trace.h5."""

import argparse
from pathlib import Path

from matplotlib.figure import Figure

from mpirna.report.trace import read_trace

GROUPS = {
    "Check, index": ("#999999", ["check", "build index", "load index", "insert junctions", "send index"]),
    "STAR pass 1": ("#56b4e9", ["pass 1"]),
    "STAR pass 2": ("#0072b2", ["pass 2"]),
    "Prepare": (
        "#e69f00",
        ["plan regions", "shuffle 1", "duplicates", "prepare", "shuffle 2", "recalibration table"],
    ),
    "BAM": ("#cc79a7", ["shuffle BAM", "sort BAM", "join BAM"]),
    "Call, filter": ("#009e73", ["call", "filter"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("picture", type=Path)
    options = parser.parse_args()
    tasks = read_trace(options.trace)
    ranks = range(1 + max(task.rank for task in tasks))
    figure = Figure(figsize=(10, 1.3 + 0.4 * len(ranks)), layout="constrained")
    axes = figure.subplots()
    for label, (colour, stages) in GROUPS.items():
        bars = [(task.rank, task.end - task.start, task.start) for task in tasks if task.stage in stages]
        rows, widths, lefts = zip(*bars, strict=True)
        axes.barh(rows, widths, left=lefts, color=colour, label=label, edgecolor="white", linewidth=0.2)
    axes.set(xlabel="Seconds", yticks=ranks, yticklabels=[f"Rank {rank}" for rank in ranks])
    axes.invert_yaxis()
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(GROUPS), frameon=False)
    figure.savefig(options.picture, dpi=110)


if __name__ == "__main__":
    main()
