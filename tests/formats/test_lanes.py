"""What is inferred of a sample must not depend on how it is cut into lanes."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mpirna.errors import MpirnaError
from mpirna.formats.fastq import Lane, read_chunks
from mpirna.formats.fastq.apart import LanesApart
from mpirna.formats.records import ORDINAL_BITS, Records
from mpirna.formats.samples.sheet import LaneEntry, SampleEntry
from mpirna.inputs.sample import Sample

READS = 40
QUALITIES = {
    "Phred+33": (["FI", "#I", "FF"], 33),
    "Phred+33 of merged reads": (["Zh", "FP", "#h"], 33),
    "Phred+64": (["BB", "FP", "Bh"], 64),
}
NAMES = {
    "single": ["SRR1.{}"],
    "single, all of one name": ["read"],
    "interleaved": ["SRR1.{}.1", "SRR1.{}.2"],
    "interleaved, named alike": ["SRR1.{}", "SRR1.{}"],
}


def sample_of(folder, *lanes):
    """Each lane is a list of its files' texts."""
    entries = []
    for number, texts in enumerate(lanes):
        files = tuple(folder / f"{number}_{mate}.fq" for mate in range(len(texts)))
        for file, text in zip(files, texts, strict=True):
            file.write_text(text)
        entries.append(LaneEntry(files))
    return Sample.inspect(SampleEntry("S", entries), 0, 0, None, 1000)


def reads_of(sample):
    chunks = [chunk.checked(stamped=False).mates for chunk in read_chunks(sample.lanes, 7)]
    return [b"".join(mate) for mate in zip(*chunks, strict=True)]


@pytest.mark.parametrize("layout", NAMES)
@pytest.mark.parametrize("encoding", QUALITIES)
@settings(max_examples=15)
@given(cuts=st.lists(st.integers(0, 4) | st.integers(0, READS), max_size=6))
def test_any_cut_gives_the_reads_of_the_whole(tmp_path_factory, layout, encoding, cuts):
    folder, (qualities, offset) = tmp_path_factory.mktemp("lanes"), QUALITIES[encoding]
    reads = [
        "".join(f"@{name.format(n + 1)}\nAC\n+\n{qualities[n % 3]}\n" for name in NAMES[layout]) for n in range(READS)
    ]
    whole = reads_of(sample_of(folder, ["".join(reads)]))
    cut = sample_of(folder, *(["".join(reads[a:b])] for a, b in pairwise([0, *sorted(cuts), READS])))
    assert reads_of(cut) == whole
    assert (cut.quality_offset, cut.is_paired) == (offset, len(NAMES[layout]) == 2)
    assert cut.first_file.stat().st_size


def test_lanes_of_two_encodings_keep_their_own(tmp_path):
    sample = sample_of(tmp_path, ["@a\nAC\n+\n#I\n"], ["@b\nAC\n+\nBh\n"], ["@c\nAC\n+\nFI\n"])
    assert [lane.quality_offset for lane in sample.lanes] == [33, 64, 33]


@pytest.mark.parametrize("qualities", ["#~", "FF"])
def test_a_lane_of_some_hundred_reads_is_judged_by_itself(tmp_path, qualities):
    lanes = (["".join(f"@r{n}x\nAC\n+\n{own}\n" for n in range(300))] for own in (qualities, "Bh"))
    assert [lane.quality_offset for lane in sample_of(tmp_path, *lanes).lanes] == [33, 64]


def test_an_empty_lane_has_no_say_in_the_layout_but_a_tiny_one_has(tmp_path):
    read = "@a\nAC\n+\n#I\n"
    assert not sample_of(tmp_path, ["", ""], [read]).is_paired
    assert sample_of(tmp_path, [""], [read, read]).is_paired
    with pytest.raises(MpirnaError, match=r"1_0.fq is paired, but .*0_0.fq single-end"):
        sample_of(tmp_path, [read], [read, read])


@pytest.mark.parametrize(("readers", "are_counted"), [(1, False), (1, True), (2, True), (3, True)])
def test_lanes_that_are_read_apart_get_the_numbers_of_one_stream(readers, are_counted, tmp_path):
    sizes, files = [5, 0, 7], [tmp_path / name for name in "abc"]
    for file, size in zip(files, sizes, strict=True):
        file.write_text("@r\nACGT\n+\n5555\n" * size)
    lanes = LanesApart([Lane((file,), 9, 33) for file in files], are_counted)
    chunks = [chunk for reader in range(readers) for chunk in lanes.chunks(reader, readers, 3)]
    chunks.sort(key=lambda chunk: chunk.lane.group)
    ordinals = np.array([chunk.first_template for chunk in chunks]) << ORDINAL_BITS | 1
    lanes.renumber(Records(None, None, ordinals), lanes.counts.tolist())
    assert ordinals.tolist() == [first << ORDINAL_BITS | 1 for first in (0, 3, 5, 8, 11)]
    assert [chunk.lane.group for chunk in chunks] == [0, 0, 2, 2, 2]
