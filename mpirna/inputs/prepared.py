"""The reference's files in the form in which runs use them. They are made once, and kept beside the index."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Self

from mpirna.formats.state.cache import FOLDER, Cache, Entry, Recipe, intact_entry
from mpirna.options.common import ReadOptions
from mpirna.runtime.job import Job


class Prepared:
    """The cache of prepared reference files, as all ranks use it together.

    The ranks get an entry in these steps:

    1. The first rank finds the entry or makes it, in a background thread.
    2. It sends the entry to all ranks.
    3. The first rank of each other node checks that it sees that entry intact. If it does not, it looks in the cache
       itself, and if need be makes the entry again on scratch.
    4. Each node's first rank passes the node's entry on to the node's other ranks.
    """

    def __init__(self, folders: list[Path], writable_folder: Path | None, flag: str, job: Job) -> None:
        """Look for entries in `folders`, and make missing ones in `writable_folder`, or without one on scratch.

        `flag` is the option that chooses `writable_folder`, for error messages.
        """
        self._job = job
        scratch = job.rank_scratch / FOLDER
        (scratch / "workshop").mkdir(parents=True)
        self.cache = Cache(folders, scratch, scratch / "workshop")
        if writable_folder and job.world.is_first:
            workshop = job.temporary_folder(writable_folder, ".partial.", flag)
            self.cache = Cache(folders, writable_folder, workshop)

    @classmethod
    def for_run(cls, options: ReadOptions, job: Job) -> Self:
        """Return the cache of a run. It writes only in the index cache, never in an index that the user names."""
        cache = (options.index_cache or options.local_out / "index").absolute() / FOLDER
        folders: list[Path] = []
        index = options.index
        if index and not options.remote_index:
            index_folder = index if os.path.isdir(index) else index.parent
            folders.append(index_folder.absolute() / FOLDER)
        folders.append(cache)

        may_write = not options.dry_run and job.world.once(lambda: _can_be_written(cache))
        flag = "--index-cache" if options.index_cache else "--out"
        return cls(folders, cache if may_write else None, flag, job)

    def get(self, recipe: Recipe) -> Entry:
        """Return the recipe's entry, which is made if need be, and show its warnings. Collective."""
        wait = self.start(recipe)
        return wait()

    def start(self, recipe: Recipe) -> Callable[[], Entry]:
        """Start the work of `get` in the background, and return a function that waits for the entry.

        All ranks must make the first call of that function together.
        """
        world = self._job.world
        entry: Entry | None = None
        making = world.monitor.in_background(lambda: self.cache.get(recipe) if world.is_first else None)

        def on_this_node(first_entry: Entry) -> Entry:
            if world.is_first:
                return first_entry
            return world.wait_for(lambda: intact_entry(first_entry.folder, recipe) or self.cache.get(recipe))

        def wait() -> Entry:
            nonlocal entry
            if entry is None:
                world.wait_until(making.done)
                first_entry = world.once(making.result)
                assert first_entry
                entry = world.node.once(lambda: on_this_node(first_entry))
                if world.is_first:
                    for warning in first_entry.warnings:
                        self._job.progress.warn(warning)
            assert entry is not None
            return entry

        return wait


def _can_be_written(folder: Path) -> bool:
    """Tell whether the folder can be written in, or can be made if it does not exist."""
    nearest = next(filter(os.path.exists, (folder, *folder.parents)))
    return nearest.is_dir() and os.access(nearest, os.W_OK)
