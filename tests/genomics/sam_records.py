"""Records from lines of SAM and back."""

import numpy as np
import pysam

from benchmarks.native_steps import sam_lines
from mpirna.formats.bam import read_bam, sorted_header, write_bam
from mpirna.formats.records import ORDINAL_BITS, Records


def records_of(templates, genome, folder):
    """Each template is a list of lines."""
    header = pysam.AlignmentHeader.from_references(list(genome.names), genome.lengths.tolist())
    with pysam.AlignmentFile(str(folder / "given.bam"), "wb0", header=header) as bam:
        for lines in templates:
            for line in lines:
                bam.write(pysam.AlignedSegment.fromstring(line, header))
    ordinals = [t << ORDINAL_BITS | n for t, lines in enumerate(templates) for n in range(len(lines))]
    return Records.parse(Records.join(list(read_bam(folder / "given.bam"))).data, np.array(ordinals, np.int64))


def lines_of(records, genome, folder, with_spliced=True):
    write_bam(folder / "shown.bam", sorted_header(genome, []), [records])
    return sorted(sam_lines(folder / "shown.bam", with_spliced))


def cut_into_batches(records, count):
    """Copies that hold whole templates, last first."""
    parts = records.templates * count // (records.templates[-1] + 1)
    return [records.take(parts == part) for part in reversed(range(count))]
