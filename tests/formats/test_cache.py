import os
import shutil

import pytest

from mpirna.errors import MpirnaError
from mpirna.formats.state import cache
from mpirna.formats.state.cache import Cache, Recipe


class Maker:
    def __init__(self, folder):
        self.folder, self.source, self.made = folder, folder / "source", 0
        self.source.write_text("one")

    def make(self, out):
        self.made += 1
        (out / "upper").write_text(self.source.read_text().upper())
        return [f"{self.source}: a warning", "another"]

    def get(self, own="own", others=(), settings=None):
        (self.folder / own / "workshop").mkdir(parents=True, exist_ok=True)
        found = Cache([self.folder / name for name in others], self.folder / own, self.folder / own / "workshop")
        return found.get(Recipe("upper", [self.source], settings, self.make))

    def text(self, **options):
        return (self.get(**options).folder / "upper").read_text()


@pytest.fixture
def maker(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "SETTLED_SECONDS", -1)
    return Maker(tmp_path)


def test_an_entry_is_found_by_content_and_warns_under_the_new_name(maker):
    first = maker.get()
    maker.source = shutil.copy(maker.source, maker.folder / "copy")
    again = maker.get(own="elsewhere", others=["own"])
    assert (maker.made, again.folder) == (1, first.folder)
    assert again.warnings == [f"{maker.folder}/copy: a warning", "another"]
    maker.get(settings="others")
    assert maker.made == 2


def test_a_file_that_was_changed_under_its_old_size_and_time_is_prepared_again(maker):
    assert maker.text() == "ONE"
    status = maker.source.stat()
    while maker.source.stat().st_ctime_ns == status.st_ctime_ns:
        maker.source.write_text("two")
    os.utime(maker.source, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert maker.text() == "TWO"


@pytest.mark.parametrize("name", ["upper", "marker.json", "../digest-*"])
@pytest.mark.parametrize("damage", ["deleted", "truncated", "flipped"])
def test_damage_is_made_good(maker, name, damage):
    (file,) = maker.get().folder.glob(name)
    content, status = file.read_bytes(), file.stat()
    file.write_bytes(content[:-2] + (bytes([content[-2] ^ 1]) + content[-1:] if damage == "flipped" else b""))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    if damage == "deleted":
        file.unlink()
    assert [maker.text(), maker.text()] == ["ONE", "ONE"]
    assert maker.made == (1 if "digest" in name else 2)


def test_a_file_that_grows_while_it_is_read_leaves_no_entry(maker):
    maker.make = lambda out: [str(maker.source.write_text("one, and more"))]
    with pytest.raises(MpirnaError, match="source: it changed while it was read"):
        maker.get()
    assert not list((maker.folder / "own").glob("upper-*"))
