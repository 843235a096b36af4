"""From a sample's files to its alignments: STAR's two passes, one pass of any aligner, or the user's own."""

from mpirna.stages.align.alignments import ReadAlignments
from mpirna.stages.align.droplets import AlignDroplets
from mpirna.stages.align.junctions import InsertJunctions, PoolJunctions
from mpirna.stages.align.one_pass import Align
from mpirna.stages.align.passing import PassAlignments
from mpirna.stages.align.two_pass import FirstPass, SecondPass

__all__ = [
    "Align",
    "AlignDroplets",
    "FirstPass",
    "InsertJunctions",
    "PassAlignments",
    "PoolJunctions",
    "ReadAlignments",
    "SecondPass",
]
