"""From a sample's files to its alignments: STAR's two passes, one pass of any aligner, or the user's own."""

from mpirna.stages.align.alignments import ReadAlignments
from mpirna.stages.align.importing import Importer
from mpirna.stages.align.junctions import InsertJunctions, PoolJunctions
from mpirna.stages.align.one_pass import FIRST_READS, OTHER_READS, OnePass, SampleAligner
from mpirna.stages.align.two_pass import FirstPass, SecondPass

__all__ = [
    "FIRST_READS",
    "OTHER_READS",
    "FirstPass",
    "Importer",
    "InsertJunctions",
    "OnePass",
    "PoolJunctions",
    "ReadAlignments",
    "SampleAligner",
    "SecondPass",
]
