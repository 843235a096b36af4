"""The papers that the paragraph of methods cites."""

from typing import NamedTuple


class Paper(NamedTuple):
    authors: str
    year: int
    title: str
    source: str
    doi: str

    @property
    def citation(self) -> str:
        """What stands in a sentence, with the space before it."""
        return f" ({self.authors}, {self.year})"

    @property
    def reference(self) -> str:
        return f"{self.authors} ({self.year}). {self.title}. {self.source}. doi:{self.doi}"


PAPERS = {
    "STAR": Paper(
        "Dobin et al.",
        2013,
        "STAR: ultrafast universal RNA-seq aligner",
        "Bioinformatics 29, 15-21",
        "10.1093/bioinformatics/bts635",
    ),
    "STARsolo": Paper(
        "Kaminow et al.",
        2021,
        "STARsolo: accurate, fast and versatile mapping/quantification of single-cell and single-nucleus RNA-seq data",
        "bioRxiv",
        "10.1101/2021.05.05.442755",
    ),
    "hisat2": Paper(
        "Kim et al.",
        2019,
        "Graph-based genome alignment and genotyping with HISAT2 and HISAT-genotype",
        "Nature Biotechnology 37, 907-915",
        "10.1038/s41587-019-0201-4",
    ),
    "GATK": Paper(
        "McKenna et al.",
        2010,
        "The Genome Analysis Toolkit: a MapReduce framework for analyzing next-generation DNA sequencing data",
        "Genome Research 20, 1297-1303",
        "10.1101/gr.107524.110",
    ),
    "HaplotypeCaller": Paper(
        "Poplin et al.",
        2018,
        "Scaling accurate genetic variant discovery to tens of thousands of samples",
        "bioRxiv",
        "10.1101/201178",
    ),
    "Mutect2": Paper(
        "Benjamin et al.", 2019, "Calling somatic SNVs and indels with Mutect2", "bioRxiv", "10.1101/861054"
    ),
    "bcftools": Paper(
        "Danecek and McCarthy",
        2017,
        "BCFtools/csq: haplotype-aware variant consequences",
        "Bioinformatics 33, 2037-2039",
        "10.1093/bioinformatics/btx100",
    ),
    "featureCounts": Paper(
        "Liao et al.",
        2014,
        "featureCounts: an efficient general purpose program for assigning sequence reads to genomic features",
        "Bioinformatics 30, 923-930",
        "10.1093/bioinformatics/btt656",
    ),
    "htseq-count": Paper(
        "Putri et al.",
        2022,
        "Analysing high-throughput sequencing data in Python with HTSeq 2.0",
        "Bioinformatics 38, 2943-2945",
        "10.1093/bioinformatics/btac166",
    ),
    "fastp": Paper(
        "Chen et al.",
        2018,
        "fastp: an ultra-fast all-in-one FASTQ preprocessor",
        "Bioinformatics 34, i884-i890",
        "10.1093/bioinformatics/bty560",
    ),
    "Salmon": Paper(
        "Patro et al.",
        2017,
        "Salmon provides fast and bias-aware quantification of transcript expression",
        "Nature Methods 14, 417-419",
        "10.1038/nmeth.4197",
    ),
    "UMI-tools": Paper(
        "Smith et al.",
        2017,
        "UMI-tools: modeling sequencing errors in Unique Molecular Identifiers to improve quantification accuracy",
        "Genome Research 27, 491-499",
        "10.1101/gr.209601.116",
    ),
    "EmptyDrops": Paper(
        "Lun et al.",
        2019,
        "EmptyDrops: distinguishing cells from empty droplets in droplet-based single-cell RNA sequencing data",
        "Genome Biology 20, 63",
        "10.1186/s13059-019-1662-y",
    ),
    "Velocyto": Paper(
        "La Manno et al.", 2018, "RNA velocity of single cells", "Nature 560, 494-498", "10.1038/s41586-018-0414-6"
    ),
    "WASP": Paper(
        "van de Geijn et al.",
        2015,
        "WASP: allele-specific software for robust molecular quantitative trait locus discovery",
        "Nature Methods 12, 1061-1063",
        "10.1038/nmeth.3582",
    ),
}
"""The paper of each tool or method. A tool is listed under the name of its program."""


def citation_of(name: str) -> str:
    """Return what follows a tool's or a method's name in a sentence. It is empty for one without a known paper."""
    return PAPERS[name].citation if name in PAPERS else ""


def cited(name: str) -> str:
    """Return a method's name with its citation."""
    return name + PAPERS[name].citation


def with_each_paper_once(paragraph: str) -> str:
    """Return the paragraph with only the first citation of each paper."""
    for paper in PAPERS.values():
        before, citation, after = paragraph.partition(paper.citation)
        paragraph = before + citation + after.replace(paper.citation, "")
    return paragraph


def references_of(paragraph: str) -> list[str]:
    """Return the papers that the paragraph cites, in the order of the alphabet."""
    return sorted((paper.reference for paper in PAPERS.values() if paper.citation in paragraph), key=str.lower)
