"""Reads written as SAM lines on a random two-contig genome."""

import numpy as np
import pysam

from mpirna.formats.bam import read_bam, sorted_header, write_bam
from mpirna.formats.genome import write_genome
from mpirna.formats.records import Records
from mpirna.simulation.individual import random_bases


class Reference:
    def __init__(self, folder, length):
        self.folder, self.bases = folder, random_bases(length, np.random.default_rng(0)).tobytes().decode()
        (folder / "in.fa").write_text(f">a\n{self.bases}\n>b\n{self.bases}\n")
        self.genome = write_genome(folder / "in.fa", folder / "genome.fa")

    def line(self, name, start, flag=0, mapq=60, cigar="50M", wrong_at=None, bases=None):
        bases = list(bases or self.bases[start : start + 50])
        if wrong_at is not None:
            bases[wrong_at - start] = "A" if bases[wrong_at - start] != "A" else "C"
        fields = [name, flag, "a", start + 1, mapq, cigar, "*", 0, 0, "".join(bases), "F" * len(bases), "RG:Z:g"]
        return "\t".join(map(str, fields))

    def records(self, lines):
        names, lengths = self.genome.names, self.genome.lengths.tolist()
        with pysam.AlignmentFile(self.folder / "in.bam", "wb", reference_names=names, reference_lengths=lengths) as bam:
            for line in lines:
                bam.write(pysam.AlignedSegment.fromstring(line, bam.header))
        return Records.parse(Records.join(list(read_bam(self.folder / "in.bam", 5000))).data)

    def lines(self, records):
        write_bam(self.folder / "out.bam", sorted_header(self.genome, []), [records])
        return [record.to_string() for record in pysam.AlignmentFile(self.folder / "out.bam")]
