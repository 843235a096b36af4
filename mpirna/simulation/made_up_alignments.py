"""A tiny genome and alignments to it, on which GATK's tools can run."""

from pathlib import Path

import numpy as np
import pysam

from mpirna.formats.bam import index_bam
from mpirna.formats.genome import write_genome
from mpirna.simulation.individual import random_bases

LENGTH, READ_LENGTH, READS, BASES_PER_VARIANT = 6000, 100, 1500, 200


def write_made_up_sample(folder: Path) -> None:
    folder.mkdir()
    rng = np.random.default_rng(0)
    reference = random_bases(LENGTH, rng)
    other = reference.copy()
    other[::BASES_PER_VARIANT] = random_bases(LENGTH // BASES_PER_VARIANT, rng)
    (folder / "raw.fa").write_bytes(b">c\n" + reference.tobytes())
    write_genome(folder / "raw.fa", folder / "genome.fa")
    (folder / "all.bed").write_text(f"c\t0\t{LENGTH}\n")
    text = f"@HD\tVN:1.6\tSO:coordinate\n@SQ\tSN:c\tLN:{LENGTH}\n@RG\tID:g\tSM:g\tPL:ILLUMINA\n"
    with pysam.AlignmentFile(str(folder / "reads.bam"), "wb", text=text) as bam:
        for number, start in enumerate(np.sort(rng.integers(1, LENGTH - READ_LENGTH, READS))):
            bases = (other if number % 2 else reference)[start - 1 :][:READ_LENGTH].tobytes().decode()
            fields = [number, 16 * (number % 3 == 0), "c", start, 60, f"{READ_LENGTH}M", "*", 0, 0, bases]
            line = "\t".join(map(str, [*fields, "F" * READ_LENGTH, "RG:Z:g"]))
            bam.write(pysam.AlignedSegment.fromstring(line, bam.header))
    index_bam(folder / "reads.bam", folder / "reads.bai")
