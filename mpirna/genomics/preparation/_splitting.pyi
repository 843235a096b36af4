from mpirna.formats.arrays import Bytes, Ints
from mpirna.formats.genome import Genome
from mpirna.formats.records import Records
from mpirna.genomics.preparation._piece_writer import PieceWriter
from mpirna.genomics.preparation.splitting import Introns

def list_introns(data: Bytes, starts: Ints, ordinals: Ints, contig_starts: Ints) -> Ints: ...

class Splitter:
    def __init__(self, records: Records, introns: Introns, genome: Genome) -> None: ...
    def write(self, writer: PieceWriter) -> Ints: ...
