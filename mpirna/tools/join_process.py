"""Joins and indexes a sample's BAM in a process of its own, since indexing would hold up a rank for minutes.

Its arguments are the BAM file, its index, the number of parts and the number of threads.
"""

import sys
from pathlib import Path

from mpirna.formats.bam import join_blocks, part_paths


def main() -> None:
    bam, index, parts, threads = sys.argv[1:]
    try:
        join_blocks(Path(bam), part_paths(Path(bam), int(parts)), Path(index), int(threads))
    except OSError as error:
        sys.exit(f"{bam}: {error.strerror}.")


if __name__ == "__main__":
    main()
