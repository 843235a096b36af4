"""The CPU time that library QC takes of B1's reads and alignments. It is too little to show in a whole run."""

import argparse
import time
from pathlib import Path

from benchmarks.workloads import prepare_workload
from mpirna.formats.bam import convert_to_bam, read_bam
from mpirna.formats.fastq import read_chunks
from mpirna.formats.fastq.lanes import inspect_lanes
from mpirna.formats.genome import Genome
from mpirna.genomics.aligned_reads import AlignedReads
from mpirna.genomics.gene_map import GeneMap
from mpirna.genomics.library.sums import AlignmentSums, of_fastq
from mpirna.genomics.sums import Sums

CHUNK_READS = 5000


def seconds_for(batches, tally) -> float:
    """Return the CPU seconds that it takes to tally the batches and add them up, without the time to read them."""
    sums = Sums()
    seconds = 0.0
    for batch in batches:
        began = time.process_time()
        sums.add(0, tally(batch))
        seconds += time.process_time() - began
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder in which benchmarks.run has made b1/fast")
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared/data")
    options = parser.parse_args()
    b1 = prepare_workload("b1", options.data, options.work.absolute())
    run = options.work / "runs/b1/fast"
    lanes = inspect_lanes([b1.reads], first_group=0, quality_offset=None)
    chunks = (chunk.checked().mates for chunk in read_chunks(lanes, CHUNK_READS))
    print(f"reads: {seconds_for(chunks, of_fastq):.2f} s")
    genome = Genome.open(b1.genome)
    alignments = AlignmentSums(genome, GeneMap.read(b1.gtf, genome, spike_ins=0), contigs={})
    convert_to_bam(run / "samples/S/S.bam", run / "plain.bam")

    def of_alignments(records):
        by_read = alignments.by_read(AlignedReads(records))
        return alignments.of(records) | {name: column.sum() for name, column in by_read.items()}

    print(f"alignments: {seconds_for(read_bam(run / 'plain.bam'), of_alignments):.2f} s")


if __name__ == "__main__":
    main()
