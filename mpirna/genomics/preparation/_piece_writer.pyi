from collections.abc import Sequence

from mpirna.formats.arrays import Bytes

class PieceWriter:
    def __init__(self, contig_names: Sequence[str], capacity: int) -> None: ...
    def written(self) -> Bytes: ...
