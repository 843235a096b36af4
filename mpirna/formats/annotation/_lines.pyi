from collections.abc import Callable

from mpirna.formats.arrays import Ints

class Words:
    texts: list[str]
    def code(self, word: bytes) -> int: ...

def scan(block: bytes, lines_before: int, words: Words) -> tuple[Ints, int, bool]: ...
def values(
    block: bytes, starts: Ints, ends: Ints, key: str, words: Words, attribute: Callable[[str, str], str | None]
) -> Ints: ...
