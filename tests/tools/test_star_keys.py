from contextlib import closing

import pytest

from mpirna.tools.launcher import Launcher
from mpirna.tools.plugins import Setup
from mpirna.tools.star import Star, segment_keys_of


@pytest.mark.parametrize("version", ["2.7.9a", "2.7.9a_2021-06-25", "2.7.10a", "2.7.10a_alpha_220818"])
def test_an_older_star_keys_its_index_by_ftok(version, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path)
    key = 23 << 24 | (tmp_path.stat().st_dev & 0xFF) << 16 | tmp_path.stat().st_ino & 0xFFFF
    assert segment_keys_of(tmp_path / "link", version) == [key, key + 1]


@pytest.mark.parametrize("version", ["2.7.10b", "2.7.10b_alpha_230301", "2.7.11b"])
def test_a_newer_star_keys_it_by_the_inode(version, tmp_path):
    inode = tmp_path.stat().st_ino
    assert [key % 2**32 for key in segment_keys_of(tmp_path, version)] == [inode % 2**32, (inode + 1) % 2**32]


def test_indexes_that_are_opened_before_any_is_loaded_share_no_key(tmp_path):
    (tmp_path / "index").mkdir()
    with closing(Launcher()) as launcher:
        star = Star(Setup("star", launcher, tmp_path, tmp_path / "log"))
        keys = [key for _ in range(40) for key in star.segment_keys(star.open_index(tmp_path / "index", None))]
    assert len(set(keys)) == 80
