"""The reference's files in the form in which runs use them. They are made once, and kept beside the index."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Self

from mpirna.formats.remote.locations import is_remote
from mpirna.formats.state.cache import FOLDER, Cache, Entry, Recipe, intact_entry
from mpirna.options.common import ReadOptions
from mpirna.runtime.job import Job


class Prepared:
    """The first rank finds or makes an entry. A node that cannot see it makes its own, on scratch."""

    def __init__(self, folders: list[Path], own: Path | None, flag: str, job: Job) -> None:
        """What is in none of the `folders` goes into its `own`, which the `flag` chooses, or else to scratch."""
        self._job, scratch = job, job.rank_scratch / FOLDER
        (scratch / "workshop").mkdir(parents=True)
        self.cache = Cache(folders, scratch, scratch / "workshop")
        if own and job.world.is_first:
            self.cache = Cache(folders, own, job.temporary_folder(own, ".partial.", flag))

    @classmethod
    def for_run(cls, options: ReadOptions, job: Job) -> Self:
        """It writes only in the index cache, never in an index that the user names."""
        cache, folders = (options.index_cache or options.local_out / "index").absolute() / FOLDER, []
        if (index := options.index) and not is_remote(index):
            folders.append((index if os.path.isdir(index) else index.parent).absolute() / FOLDER)
        may_write = not options.dry_run and job.world.once(lambda: _can_be_written(cache))
        return cls(
            [*folders, cache], cache if may_write else None, "--index-cache" if options.index_cache else "--out", job
        )

    def get(self, recipe: Recipe) -> Entry:
        """Its warnings are told. Collective."""
        return self.start(recipe)()

    def start(self, recipe: Recipe) -> Callable[[], Entry]:
        """As `get`, but on the side. Returns what waits for it."""
        world, entries = self._job.world, list[Entry]()
        making = world.monitor.in_background(lambda: self.cache.get(recipe) if world.is_first else None)

        def on_this_node(first: Entry) -> Entry:
            if world.is_first:
                return first
            return world.wait_for(lambda: intact_entry(first.folder, recipe) or self.cache.get(recipe))

        def wait() -> Entry:
            if not entries:
                world.wait_until(making.done)
                first = world.once(making.result)
                assert first
                entries.append(world.node.once(lambda: on_this_node(first)))
                for warning in first.warnings if world.is_first else ():
                    self._job.progress.warn(warning)
            return entries[0]

        return wait


def _can_be_written(folder: Path) -> bool:
    nearest = next(filter(os.path.exists, (folder, *folder.parents)))
    return nearest.is_dir() and os.access(nearest, os.W_OK)
