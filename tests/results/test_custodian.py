"""Which old results give way, and which are kept."""

import os
import shutil

import pytest

from mpirna.errors import MpirnaError
from mpirna.formats.state import ledger
from mpirna.results.custodian import Custodian


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def publish(out, sources, **texts):
    """As a new run would. It returns that run's custodian."""
    for name, text in texts.items():
        (out.parent / name).write_text(text)
    custodian = Custodian(out)
    custodian.publish({name: out.parent / name for name in texts}, sources)
    return custodian


def kept(out):
    Custodian(out).move_to_previous()
    return sorted((path.name, path.read_text()) for path in out.glob("previous/*/*"))


@pytest.mark.parametrize(
    ("sources", "text", "is_kept"),
    [("ab", "new", False), ("abc", "new", False), ("a", "new", True), ("ac", "new", True), ("c", "old", False)],
)
def test_a_result_gives_way_only_to_one_from_all_its_sources_or_with_its_bytes(out, sources, text, is_kept):
    publish(out, "ab", calls="old")
    publish(out, sources, calls=text)
    assert (out / "calls").read_text() == text
    assert kept(out) == [("calls", "old")] * is_kept


def test_an_edited_result_is_kept_with_those_that_were_published_beside_it(out):
    publish(out, "a", calls="old", index="of old")
    (out / "calls").write_text("odd")
    os.utime(out / "calls", (0, 0))
    publish(out, "a", calls="new", index="of new")
    assert kept(out) == [("calls", "odd"), ("index", "of old")]


def test_a_copy_of_the_folder_with_other_times_is_still_ours(out):
    publish(out, "a", calls="old")
    os.utime(out / "calls", (0, 0))
    publish(out, "a", calls="new")
    assert kept(out) == []


def test_only_our_results_that_are_no_inputs_are_set_aside(out):
    custodian = publish(out, "a", calls="ours", reads="an input")
    (out / "notes").write_text("theirs")
    custodian.inputs = ["reads"]
    custodian.set_aside(["calls", "reads", "notes", "missing"])
    assert kept(out) == [("calls", "ours")]
    assert sorted(path.name for path in out.glob("[!.]*")) == ["notes", "previous", "reads"]


def test_a_name_that_was_given_up_is_ours_again_only_with_the_same_file(out):
    publish(out, "a", calls="ours").set_aside(["calls"])
    kept(out)
    (out / "calls").write_text("mine")
    assert not Custodian(out).is_ours("calls")
    shutil.copy(next(out.glob("previous/*/calls")), out / "calls")
    assert Custodian(out).is_ours("calls")


def test_a_strangers_file_that_comes_during_the_run_is_kept(out):
    custodian = publish(out, "a", calls="old")
    custodian.set_aside(["calls"])
    (out / "calls").write_text("theirs")
    publish(out, "a", calls="new")
    assert [text for _, text in kept(out)] == ["theirs"]


def test_each_run_gets_a_folder_of_its_own_in_previous(out):
    for version in "abc":
        publish(out, version, calls=version).move_to_previous()
    assert kept(out) == [("calls", "a"), ("calls", "b")]


def test_the_ledger_of_a_later_release_is_refused(out, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(ledger, "FORMAT_VERSION", ledger.FORMAT_VERSION + 1)
        publish(out, "a", calls="new")
    with pytest.raises(MpirnaError, match="a later mpirna wrote it"):
        Custodian(out).is_ours("calls")
