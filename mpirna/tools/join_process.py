"""Joins and indexes BAM files in a process of its own, since indexing would hold up a rank for minutes.

Its argument is the number of threads. Its input is JSON: for each file, its path, its index and its number of parts.
"""

import json
import sys
from pathlib import Path

from pysam.utils import SamtoolsError

from mpirna.errors import MpirnaError
from mpirna.formats.bam.parted import join_parts, part_paths


def main() -> None:
    for bam, index, parts in json.load(sys.stdin):
        try:
            join_parts(Path(bam), part_paths(Path(bam), parts), Path(index), int(sys.argv[1]))
        except OSError as error:
            sys.exit(f"{error.filename or bam}: {error.strerror}.")
        except (MpirnaError, SamtoolsError) as error:
            sys.exit(str(error))


if __name__ == "__main__":
    main()
