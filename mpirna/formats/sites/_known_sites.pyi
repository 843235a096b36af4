from mpirna.formats.arrays import Bytes, Ints
from mpirna.formats.genome import Genome

class SiteMarker:
    lines: int
    records: int
    foreign: int
    outside: int
    agreeing: int
    disagreeing: int
    foreign_names: list[str]
    def __init__(self, bits: Bytes, genome: Genome) -> None: ...
    def mark_lines(self, block: bytes) -> str | None: ...

def list_intervals(bits: Bytes, start: int, stop: int) -> Ints: ...
