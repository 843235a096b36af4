"""An index that is merged from those of parts finds what samtools' own does."""

import numpy as np
import pysam
import pytest

from mpirna.errors import LostWorkError
from mpirna.formats.bam import as_blocks, read_bam, sorted_header
from mpirna.formats.bam.index import BamIndex
from mpirna.formats.bam.parted import FileLayout, SizeAndChecksum, write_part
from mpirna.formats.files import checksum_of
from mpirna.formats.genome import Genome
from mpirna.formats.records import Records
from mpirna.genomics.alignments import end_positions


def random_records(genome, rng, path):
    """In clumps, with introns of every size, unmapped reads among them, and some with no place."""
    with pysam.AlignmentFile(
        path, "wb", reference_names=genome.names, reference_lengths=genome.lengths.tolist()
    ) as bam:
        for number in range(3000):
            contig = rng.choice([0, 2, 3, -1], p=[0.45, 0.45, 0.05, 0.05])
            length, record = genome.lengths[contig], pysam.AlignedSegment(bam.header)
            start = min(rng.integers(6) * length // 6 + int(2 ** rng.uniform(0, 17)) - 1, length - 101)
            record.query_name, record.query_sequence, record.flag = f"r{number}", "A" * 100, 4
            if contig >= 0:
                record.reference_id, record.reference_start = contig, start
                if rng.random() < 0.95:
                    intron = min(int(2 ** rng.uniform(0, 27)) if rng.random() < 0.2 else 1, length - start - 100)
                    record.flag, record.cigarstring = 0, f"50M{intron}N50M"
            bam.write(record)
    return Records.join(list(read_bam(path))).in_star_order()


def written_in_parts(records, cuts, genome, bam):
    parts = [records.slice(*own) for own in zip([0, *cuts], [*cuts, len(records)], strict=True)]
    paths = [bam.with_suffix(f".{number}") for number in range(len(parts))]
    seals, offsets = zip(*map(write_part, paths, parts), strict=True)
    layout = FileLayout(bam, SizeAndChecksum.of(header := as_blocks(sorted_header(genome, []))), seals)
    layout.create(header)
    for number, path in reversed(list(enumerate(paths))):
        layout.copy_part(number, path)
    indexes = [BamIndex.of(part, end_positions(part), own, genome) for part, own in zip(parts, offsets, strict=True)]
    return layout, BamIndex.merged(indexes, layout.offsets)


@pytest.mark.parametrize(("seed", "longest"), [(0, 300_000), (1, 1 << 28), (2, 1 << 29), (3, (1 << 31) - 1)])
def test_queries_and_totals_equal_those_with_samtools_index(seed, longest, tmp_path):
    rng, bam = np.random.default_rng(seed), tmp_path / "a.bam"
    (tmp_path / "genome.fa.fai").write_text(
        "".join(f"c{n}\t{size}\t0\t{size}\t{size + 1}\n" for n, size in enumerate([longest, 500, 1 << 20, 900, 70]))
    )
    genome = Genome.open(tmp_path / "genome.fa")
    records = random_records(genome, rng, tmp_path / "unsorted.bam")
    layout, index = written_in_parts(records, [0, *sorted(rng.integers(0, 3000, 6)), 2990], genome, bam)
    assert layout.checksum == checksum_of(bam)
    index.write(ours := tmp_path / ("ours.csi" if genome.needs_csi else "ours.bai"), genome)
    pysam.index("-c", "-o", str(theirs := tmp_path / "theirs.csi"), str(bam))

    files = [pysam.AlignmentFile(bam, index_filename=str(own)) for own in (ours, theirs)]
    assert len({(tuple(file.get_index_statistics()), file.nocoordinate) for file in files}) == 1
    heads, found = records.heads(), 0
    for head in rng.choice(heads[heads["contig"] >= 0], 150):
        start = max(0, int(head["position"]) + int(rng.choice([-1, 1]) * 2 ** rng.uniform(0, 22)))
        region = f"c{head['contig']}", start, min(start + int(2 ** rng.uniform(0, 20)), (1 << 31) - 1)
        one, other = ([record.query_name for record in file.fetch(*region)] for file in files)
        assert one == other
        found += bool(one)
    assert found > 50
    assert [len(list(file.fetch("*"))) for file in files] == [files[1].nocoordinate] * 2


@pytest.mark.parametrize(("place", "part"), [(20, 0), (5000, 0), (-100, 1), (-5, 1)])
def test_bytes_that_a_file_system_loses_are_noticed(place, part, tmp_path):
    (tmp_path / "genome.fa.fai").write_text("".join(f"c{n}\t9999\t0\t9999\t10000\n" for n in range(4)))
    genome, bam = Genome.open(tmp_path / "genome.fa"), tmp_path / "a.bam"
    layout, _ = written_in_parts(random_records(genome, np.random.default_rng(0), bam), [1500], genome, bam)
    data = bytearray(bam.read_bytes())
    data[place] ^= 1
    bam.write_bytes(data)
    layout.check(1 - part)
    with pytest.raises(LostWorkError):
        layout.check(part)
