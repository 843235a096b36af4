import numpy as np
import pytest

from mpirna.genomics.calling import selection
from mpirna.genomics.calling.selection import ExactSelection, FastSelection, Selection
from tests.genomics.plain_reads import Reference

EVERYWHERE = range(10**9)


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return Reference(tmp_path_factory.mktemp("reference"), 10_000)


def focus(mode, reference, lines):
    pieces, windows = mode.focus(reference.records(lines), reference.genome, EVERYWHERE, EVERYWHERE)
    return [line.split()[0] for line in reference.lines(pieces)], (windows - reference.genome.starts[0]).tolist()


def test_only_extra_arguments_keep_what_haplotypecaller_filters_out(reference):
    kinds = [(0, 20), (0, 19), (0, 255), (256, 60), (512, 60), (1024, 60), (2048, 60)]
    records = reference.records([reference.line("r", 100, flag, mapq) for flag, mapq in kinds])
    assert ExactSelection().usable(records).tolist() == [True, False, True, False, False, False, True]
    assert Selection().usable(records).all()


def test_the_cap_per_start_does_not_depend_on_batches(reference, monkeypatch):
    records = reference.records([reference.line(f"r{n}", 100 + (n % 20 == 0)) for n in range(400)])
    whole = ExactSelection().collect([records])
    assert np.unique(whole.heads()["position"], return_counts=True)[1].tolist() == [50, 20]
    monkeypatch.setattr(selection, "CAP_EVERY_BYTES", 3000)
    shuffled = np.array_split(np.random.default_rng(0).permutation(400), 23)
    assert ExactSelection().collect(map(records.take, shuffled)).to_bytes() == whole.to_bytes()


def test_exact_covers_every_read(reference):
    lines = [reference.line("a", 1000), reference.line("b", 5000)]
    assert focus(ExactSelection(), reference, lines) == (["a", "b"], [[700, 1350], [4700, 5350]])


def test_fast_needs_two_reads_that_agree_and_takes_in_active_neighbours(reference):
    lines = [
        reference.line("a", 1000, wrong_at=1030),
        reference.line("b", 1010, wrong_at=1030),
        reference.line("neighbour", 1080, wrong_at=1100),
        reference.line("alone", 5000, wrong_at=5010),
    ]
    assert focus(FastSelection(), reference, lines) == (["a", "b", "neighbour"], [[980, 1151]])


def test_fast_keeps_one_indel_if_another_read_differs_nearby(reference):
    bases = reference.bases[1000:1020] + reference.bases[1022:1052]
    gapped = reference.line("gapped", 1000, cigar="20M2D30M", bases=bases)
    assert focus(FastSelection(), reference, [gapped])[1] == []
    assert focus(FastSelection(), reference, [gapped, reference.line("b", 975, wrong_at=1022)])[1] == [[969, 1073]]


def test_fast_keeps_every_read_of_a_deep_site_and_ignores_its_errors(reference):
    def pile(alternative_every):
        return [reference.line(f"r{n}", 1000, wrong_at=None if n % alternative_every else 1030) for n in range(4000)]

    assert focus(FastSelection(), reference, pile(100)) == ([], [])
    assert len(focus(FastSelection(), reference, pile(2))[0]) == 4000
