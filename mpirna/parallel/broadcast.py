"""Copying a folder from the first node's scratch to every other node's."""

from pathlib import Path

from mpirna.parallel.world import World

MESSAGE_BYTES = 32 << 20


def broadcast_folder(world: World, folder: Path) -> None:
    """Copy the files in the first node's folder to every other node's. Each passes its node's path. Collective."""
    if world.node.is_first and len(world.nodes) > 1:
        leaders = world.leaders
        folder.mkdir(parents=True, exist_ok=True)
        files = leaders.once(lambda: [(path.name, path.stat().st_size) for path in sorted(folder.iterdir())])
        buffer = memoryview(bytearray(MESSAGE_BYTES))
        for name, size in files:
            with (folder / name).open("rb" if leaders.is_first else "wb") as file:
                for start in range(0, size, MESSAGE_BYTES):
                    block = buffer[: size - start]
                    if leaders.is_first:
                        file.readinto(block)  # type: ignore[attr-defined]
                    leaders.finish_transfer(leaders.comm.Ibcast(block))
                    if not leaders.is_first:
                        file.write(block)
    world.barrier()
