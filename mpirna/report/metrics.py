"""The figures that the report shows for each sample: how each is written, judged and explained."""

from typing import NamedTuple

import numpy as np


class Scale(NamedTuple):
    """How a kind of figure is formatted, and how it is compared among samples."""

    style: str
    min_deviation: float
    """The floor of the deviation. Without it, a trifle would stand out among samples that are much alike."""
    is_logarithmic: bool = False


COUNT = Scale(",.0f", np.log(2) / 4, is_logarithmic=True)
SHARE = Scale(".1%", 0.02)
RATIO = Scale(".2f", 0.15)
LOW = -1
HIGH = 1


class Metric(NamedTuple):
    """A figure that the report shows for each sample."""

    title: str
    scale: Scale
    worrying: tuple[int, ...]
    """The directions, LOW or HIGH, in which an outlier is flagged."""
    about: str = ""
    """What it is, and what is usual."""

    def text(self, value: float) -> str:
        return "" if np.isnan(value) else format(value, self.scale.style)


CELL_METRICS = {
    "cells": Metric(
        "Cells", COUNT, (LOW,), "The barcodes that were called as cells. About half of the loaded cells is usual."
    ),
    "valid_barcode_share": Metric(
        "Valid barcodes",
        SHARE,
        (LOW,),
        "The reads with a usable barcode and UMI. Over 90% is usual, and much less suggests the wrong kit or list.",
    ),
    "saturation": Metric(
        "Saturation",
        SHARE,
        (),
        "The counted reads that found no new molecule. 30% to 80% is usual. If it is low, more reads would find more.",
    ),
    "reads_in_cells_share": Metric(
        "Reads in cells",
        SHARE,
        (LOW,),
        "The counted reads that are in a called cell. Over 70% is usual, and less suggests ambient RNA.",
    ),
    "median_molecules": Metric(
        "Molecules a cell",
        COUNT,
        (LOW,),
        "The median over the cells. A few thousand are usual, and fewer for nuclei or with few reads.",
    ),
    "median_genes": Metric(
        "Genes a cell", COUNT, (LOW,), "The median over the cells. 1,000 to 5,000 are usual for a mammal's cells."
    ),
    "intronic_molecule_share": Metric(
        "Molecules from introns",
        SHARE,
        (),
        "The molecules with no read in an exon. Under 40% is usual for whole cells, and half or more for nuclei.",
    ),
    "feature_reads": Metric(
        "Feature reads",
        COUNT,
        (LOW,),
        "The reads of antibodies, hashtags and guides. A few thousand for each cell are usual.",
    ),
    "counted_feature_share": Metric(
        "Feature reads counted",
        SHARE,
        (LOW,),
        "Those with a barcode, a UMI and a listed feature. Over 80% is usual for antibodies, and less for guides.",
    ),
    "feature_molecules": Metric(
        "Feature molecules",
        COUNT,
        (LOW,),
        "The molecules of antibodies, hashtags and guides. Libraries with one panel are usually alike.",
    ),
}
LIBRARY_METRICS = {
    "q30_share": Metric(
        "Q30 bases", SHARE, (LOW,), "The bases with under one error in 1,000 by their quality. Over 80% is usual."
    ),
    "gc_share": Metric(
        "GC", SHARE, (LOW, HIGH), "The bases that are G or C. 45% to 55% is usual for mammals, and rRNA raises it."
    ),
    "adaptor_share": Metric(
        "Adaptor", SHARE, (), "The reads that run through their insert into an adaptor. Under 10% is usual."
    ),
    "insert_size": Metric(
        "Insert size", COUNT, (LOW,), "The median span of a pair on the genome, with introns. 150 to 400 is usual."
    ),
    "exonic_share": Metric(
        "Exonic",
        SHARE,
        (),
        "The aligned bases in exons. Over 70% is usual for poly-A libraries, and less for total RNA or nuclei.",
    ),
    "intronic_share": Metric(
        "Intronic",
        SHARE,
        (),
        "The aligned bases in introns. Under 20% is usual for poly-A libraries, and more for total RNA or nuclei.",
    ),
    "intergenic_share": Metric(
        "Intergenic",
        SHARE,
        (HIGH,),
        "The aligned bases between genes. Under 10% is usual, and more suggests DNA or a sparse annotation.",
    ),
    "rrna_share": Metric(
        "rRNA", SHARE, (HIGH,), "The aligned bases in genes of rRNA. Under 10% is usual once rRNA has been removed."
    ),
    "plastid_share": Metric(
        "Plastid",
        SHARE,
        (HIGH,),
        "The uniquely mapped reads from plastids. A few percent are usual for poly-A RNA, and more for total RNA.",
    ),
    "three_prime_bias": Metric(
        "3' bias",
        RATIO,
        (),
        "The coverage near the 3' ends of long transcripts, divided by that near their 5' ends. About 1 is usual for "
        "intact RNA. Degraded RNA gives over 2.5, and so do 3' kits by design.",
    ),
    "sense_share": Metric(
        "Sense reads",
        SHARE,
        (),
        "The reads on their gene's strand. 50% is usual if a library is unstranded, and else under 10% or over 90%.",
    ),
    "contamination": Metric(
        "Contamination", SHARE, (), "The reads that come from another individual, by their alleles. Under 3% is usual."
    ),
}
TRANSCRIPT_METRICS = {
    "transcript_share": Metric(
        "In transcripts",
        SHARE,
        (LOW,),
        "The reads that fit an annotated transcript. Over 60% is usual for poly-A libraries, and less for total RNA.",
    ),
    "transcripts_detected": Metric(
        "Transcripts detected",
        COUNT,
        (),
        "The transcripts with at least one estimated read. Several for each detected gene are usual in a mammal.",
    ),
    "junctions_detected": Metric(
        "Junctions detected",
        COUNT,
        (),
        "The splice junctions with a uniquely mapped read. 100,000 to 250,000 are usual for a human sample.",
    ),
    "annotated_junction_share": Metric(
        "Annotated junctions",
        SHARE,
        (LOW,),
        "Those junctions that the annotation has. 60% to 90% is usual, and it falls as reads are added.",
    ),
    "annotated_splice_share": Metric(
        "Annotated splices",
        SHARE,
        (LOW,),
        "The same share with each junction weighted by its reads. Over 95% is usual with a good annotation.",
    ),
    "fusion_candidates": Metric(
        "Fusion candidates",
        COUNT,
        (),
        "The pairs of genes that chimeric reads join. Even normal tissue usually has many, which are artefacts.",
    ),
}
METRICS = {
    "input_reads": Metric(
        "Reads",
        COUNT,
        (LOW,),
        "The reads in the input, with a pair as one. 20 to 50 million are usual for a bulk sample, and about a "
        "million for a cell of a plate.",
    ),
    "unique_share": Metric("Uniquely mapped", SHARE, (LOW,), "The reads that align to one place. 70% to 95% is usual."),
    "duplicate_share": Metric(
        "Duplicates",
        SHARE,
        (HIGH,),
        "The mapped reads that look like copies of another. 20% to 60% is usual, and it rises with the depth.",
    ),
    "junctions": Metric(
        "Junctions",
        COUNT,
        (LOW,),
        "The splice junctions that STAR found. 100,000 to 250,000 are usual for a human sample.",
    ),
    "novel_junctions": Metric(
        "Novel junctions",
        COUNT,
        (HIGH,),
        "The junctions that the first pass added to the index's. Under a third of all is usual with an annotation.",
    ),
    "calls": Metric(
        "Calls", COUNT, (), "All variants that were called. Tens of thousands are usual for a human sample."
    ),
    "passing_calls": Metric(
        "Passing calls", COUNT, (LOW, HIGH), "The calls that no filter marked. Samples of one depth are usually alike."
    ),
    "ti_tv": Metric(
        "Ti/Tv",
        RATIO,
        (LOW, HIGH),
        "Transitions over transversions among the passing SNPs. 2 to 3 is usual in humans. Random errors lower it, "
        "and RNA editing raises it.",
    ),
    "counted_share": Metric(
        "Counted in genes",
        SHARE,
        (LOW,),
        "The reads that were counted for a gene. 60% to 85% is usual for poly-A libraries, and less for total RNA.",
    ),
    "genes_detected": Metric(
        "Genes detected",
        COUNT,
        (LOW,),
        "The genes with a count. Over 15,000 are usual for a human bulk sample, and 2,000 to 10,000 for one cell.",
    ),
    "mito_share": Metric(
        "Mitochondrial",
        SHARE,
        (HIGH,),
        "The uniquely mapped reads from mitochondria. Under 20% is usual, and more in muscle or in dying cells.",
    ),
    "spike_in_share": Metric(
        "Spike-ins",
        SHARE,
        (HIGH,),
        "The uniquely mapped reads from spike-ins. A few percent are usual, and more suggests little RNA of its own.",
    ),
    **CELL_METRICS,
    **LIBRARY_METRICS,
    **TRANSCRIPT_METRICS,
    "trimmed_share": Metric(
        "Bases trimmed",
        SHARE,
        (HIGH,),
        "The bases that trimming removed, or dropped with their read. Under 10% is usual.",
    ),
    "ase_imbalanced_genes": Metric(
        "Imbalanced genes",
        COUNT,
        (),
        "The genes whose two alleles are expressed unequally, at an FDR of 5%. A few percent of those tested is usual.",
    ),
}
