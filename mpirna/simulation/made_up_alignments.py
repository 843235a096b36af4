"""A tiny genome and alignments to it, on which GATK's tools can run."""

from pathlib import Path

import numpy as np
import pysam

from mpirna.formats.bam import index_bam
from mpirna.formats.genome import write_genome
from mpirna.simulation.individual import random_bases

LENGTH = 6000
READ_LENGTH = 100
READS = 1500
BASES_PER_VARIANT = 200
_REVERSE_FLAG = 16
_MAPQ = 60


def write_made_up_sample(folder: Path) -> None:
    """Make `folder`, and write genome.fa, all.bed and an indexed reads.bam with heterozygous SNPs into it."""
    folder.mkdir()
    rng = np.random.default_rng(0)
    reference = random_bases(LENGTH, rng)
    alternative = reference.copy()
    alternative[::BASES_PER_VARIANT] = random_bases(LENGTH // BASES_PER_VARIANT, rng)
    (folder / "raw.fa").write_bytes(b">c\n" + reference.tobytes())
    write_genome(folder / "raw.fa", folder / "genome.fa")
    (folder / "all.bed").write_text(f"c\t0\t{LENGTH}\n")
    header = f"@HD\tVN:1.6\tSO:coordinate\n@SQ\tSN:c\tLN:{LENGTH}\n@RG\tID:g\tSM:g\tPL:ILLUMINA\n"
    with pysam.AlignmentFile(str(folder / "reads.bam"), "wb", text=header) as bam:
        starts = np.sort(rng.integers(1, LENGTH - READ_LENGTH, READS))
        for number, start in enumerate(starts):
            haplotype = alternative if number % 2 else reference
            bases = haplotype[start - 1 :][:READ_LENGTH].tobytes().decode()
            flag = _REVERSE_FLAG if number % 3 == 0 else 0
            fields = [number, flag, "c", start, _MAPQ, f"{READ_LENGTH}M", "*", 0, 0, bases]
            line = "\t".join(map(str, [*fields, "F" * READ_LENGTH, "RG:Z:g"]))
            bam.write(pysam.AlignedSegment.fromstring(line, bam.header))
    index_bam(folder / "reads.bam", folder / "reads.bai")
