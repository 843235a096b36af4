"""What can happen to a file."""

import os


def flipped(data, bit):
    changed = bytearray(data)
    changed[bit // 8] ^= 1 << bit % 8
    return bytes(changed)


def flip_a_bit(path, random):
    """In place, since the file may be open."""
    with path.open("r+b") as file:
        at = file.seek(random.randrange(path.stat().st_size))
        byte = flipped(file.read(1), random.randrange(8))
        file.seek(at)
        file.write(byte)


DAMAGES = {
    "deleted": lambda path, random: path.unlink(),
    "truncated": lambda path, random: os.truncate(path, random.randrange(path.stat().st_size)),
    "bit-flipped": flip_a_bit,
}
