"""What mpirna has written for itself is never taken for whole when it is not."""

import json
import os
import random
import re
from types import SimpleNamespace

import pysam
import pytest

from mpirna.engine.parts import Parts
from mpirna.errors import LostWorkError, MpirnaError
from mpirna.formats import zstd
from mpirna.formats.bam import as_blocks, read_bam, sorted_header, unsorted_header
from mpirna.formats.bam.growing import GrowingBam
from mpirna.formats.bam.parted import FileLayout, SizeAndChecksum, write_part
from mpirna.formats.genome import write_genome
from mpirna.formats.state.call_journal import CALLS, CallWriter, StretchCalls
from mpirna.formats.state.journal import Journal
from mpirna.formats.state.markers import Marker
from mpirna.formats.vcf import Vcf
from tests.damage import DAMAGES, flipped


@pytest.fixture
def genome(tmp_path):
    (tmp_path / "source.fa").write_text(">c\nACGTACGT\n")
    return write_genome(tmp_path / "source.fa", tmp_path / "genome.fa")


def test_a_marker_with_any_bit_flipped_is_missing_or_says_the_same(tmp_path):
    (tmp_path / "file").write_text("calls")
    marker = Marker.of({"--min-qd": 2.0}, [tmp_path / "file"], tmp_path, {"calls": 28})
    text, found = marker.text(), []
    for bit in range(8 * len(text)):
        (tmp_path / "marker").write_bytes(flipped(text, bit))
        found.append(Marker.read(tmp_path / "marker"))
    assert all(own in (None, marker) for own in found)
    (tmp_path / "marker").write_bytes(text)
    assert Marker.read(tmp_path / "marker") == marker


def test_markers_of_other_versions(tmp_path):
    fields = {"settings": {"--ploidy": 2}, "files": {}, "facts": {"calls": 3}}
    assert Marker.parse(json.dumps({"format_version": 1, **fields}).encode(), tmp_path) == Marker(**fields)
    with pytest.raises(MpirnaError, match="a later mpirna"):
        Marker.parse(json.dumps({"format_version": 4, **fields}).encode(), tmp_path)


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_marker_notices_damage_to_its_file(tmp_path, damage):
    (file := tmp_path / "file").write_bytes(bytes(100))
    os.utime(file, (1, 1))
    marker = Marker.of({}, [file], tmp_path, None)
    os.utime(file, (2, 2))
    assert marker.is_intact(tmp_path)
    DAMAGES[damage](file, random.Random(1))
    assert not marker.is_intact(tmp_path)


def test_a_bit_that_flips_by_itself_is_noticed_when_the_file_is_needed(tmp_path):
    (file := tmp_path / "file").write_bytes(bytes(100))
    marker, status = Marker.of({}, [file], tmp_path, None), file.stat()
    file.write_bytes(flipped(bytes(100), 77))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert (marker.is_intact(tmp_path), marker.is_intact(tmp_path, reads_all=True)) == (True, False)


def test_a_block_on_scratch_with_any_bit_flipped_is_refused_or_the_same():
    data = random.Random(1).randbytes(200)
    squeezed, refused = zstd.compress(data), 0
    for bit in range(8 * len(squeezed)):
        try:
            assert zstd.decompress_checked(flipped(squeezed, bit), "block") == data
        except LostWorkError:
            refused += 1
    assert refused >= 8 * len(data)
    with pytest.raises(LostWorkError):
        zstd.decompress_checked(b"", "block")


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("seed", range(5))
def test_a_damaged_journal_lacks_planned_stretches(tmp_path, damage, seed):
    plan = [range(10 * n, 10 * n + 10) for n in range(4)]
    writer = CallWriter(tmp_path)
    one_rank = SimpleNamespace(world=SimpleNamespace(once=lambda work: work()))
    for sites in plan:
        writer.add(sites, StretchCalls(Vcf([b"#CHROM\n"], [b"c\t%d\n" % sites.stop])))
    parts = Parts(tmp_path, CALLS, plan, "call", one_rank)
    assert parts.finished == set(plan)
    parts.close("calling")
    DAMAGES[damage](next(tmp_path.iterdir()), random.Random(seed))
    with pytest.raises(LostWorkError, match=r"calling: 4 stretches of the genome were planned, but [0-3] gathered"):
        parts.close("calling")
    assert Journal(tmp_path).is_whole


@pytest.mark.parametrize("damage", [None, *DAMAGES])
@pytest.mark.parametrize("which", range(2))
def test_a_bam_is_joined_only_from_whole_parts(genome, tmp_path, damage, which):
    bam, header, parts = tmp_path / "x.bam", as_blocks(sorted_header(genome, [])), [tmp_path / "a", tmp_path / "b"]
    read = pysam.AlignedSegment.fromstring(
        "r\t0\tc\t1\t60\t4M\t*\t0\t0\tACGT\tIIII", pysam.AlignmentHeader.from_references(["c"], [8])
    )
    with pysam.AlignmentFile(tmp_path / "one.bam", "wb", header=read.header) as out:
        out.write(read)
    records = next(read_bam(tmp_path / "one.bam"))
    layout = FileLayout(bam, SizeAndChecksum.of(header), [write_part(part, records)[0] for part in parts])
    layout.create(header)
    layout.copy_part(1 - which, parts[1 - which])
    if damage:
        DAMAGES[damage](parts[which], random.Random(which))
        with pytest.raises((LostWorkError, FileNotFoundError), match=re.escape(str(parts[which]))):
            layout.copy_part(which, parts[which])
    else:
        layout.copy_part(which, parts[which])
        assert list(pysam.AlignmentFile(bam)) == [read, read]


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_bam_that_waits_for_a_counter(genome, tmp_path, damage):
    header = as_blocks(unsorted_header(genome))
    assert pysam.AlignmentFile(str(GrowingBam(tmp_path / "x.bam", header).finish())).references == ("c",)
    bam = GrowingBam(tmp_path / "x.bam", header)
    DAMAGES[damage](tmp_path / "x.bam", random.Random(1))
    with pytest.raises(LostWorkError, match=r"x\.bam"):
        bam.finish()
