from mpirna.formats.state.journal import Journal, JournalWriter
from mpirna.formats.state.markers import Marker


def test_a_file_cut_anywhere_gives_the_entries_before_the_cut(tmp_path):
    entries = {"one": b"1" * 50, "é": b"", "three": b"abc"}
    JournalWriter(tmp_path).append(entries)
    (path,) = tmp_path.iterdir()
    whole, lengths = path.read_bytes(), []
    for size in range(len(whole) + 1):
        path.write_bytes(whole[:size] + bytes(30 * (size % 2)))
        found = list(Journal(tmp_path).items())
        assert found == list(entries.items())[: len(found)]
        lengths.append(len(found))
    assert (set(lengths), lengths[-1]) == ({0, 1, 2, 3}, 3)


def test_later_entries_win_also_after_compacting(tmp_path):
    JournalWriter(tmp_path).append({"a": b"old", "b": b"kept"})
    Journal(tmp_path).compact()
    JournalWriter(tmp_path).append({"a": b"new"})
    assert list(tmp_path.iterdir()) != [Journal(tmp_path).compact()] == list(tmp_path.iterdir())
    assert dict(Journal(tmp_path)) == {"a": b"new", "b": b"kept"}


def test_a_marker_without_checksums_notices_any_flipped_bit_in_its_journal(tmp_path):
    JournalWriter(tmp_path).append({"one": b"1" * 50, "two": b"abc"})
    path = Journal(tmp_path).compact()
    whole = path.read_bytes()
    marker = Marker({}, {path.name: len(whole)}, {})
    assert marker.is_intact(tmp_path, reads_all=True)
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        assert not marker.is_intact(tmp_path, reads_all=True), at
