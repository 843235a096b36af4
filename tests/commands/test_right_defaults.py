"""With no special flag, the numbers are right or the run stops. test_found_umis.py has those of UMIs."""

import random
import re

import pysam
import pytest

from mpirna.formats.genome import Genome
from tests.pipelines import Output, bam_records, mpirna, part, refusal, run_stock, script, thorough
from tests.studies import PATH, Counted, write_sheet

ALIGNING = {"pass 1", "pass 2", "align first reads", "align"}


def counted(out, *words):
    return Counted(out, mpirna(0, *words, "--out", out, PATH=PATH).stderr)


def write_fastq(path, sequences):
    path.write_text("".join(f"@r{n}x\n{bases}\n+\n#{'F' * (len(bases) - 1)}\n" for n, bases in enumerate(sequences)))
    return path


def first_contig(toy):
    genome = Genome.open(toy.work / "clean.fa")
    return genome.bases[genome.starts[0] : genome.starts[0] + genome.lengths[0]].tobytes().decode()


@pytest.mark.parametrize(
    "words",
    ["count", thorough("count --counter htseq"), "count --counter star", "call --gene-counts --stop-after align"],
)
def test_genes_with_only_cds_lines_are_counted(toy, words, tmp_path):
    lines = toy.gtf.read_text().splitlines(keepends=True)
    # Each exon is a transcript of its own, so that both annotations give the aligner the same.
    exons = [
        re.sub('transcript_id "[^"]*"', f'transcript_id "t{n}"', line)
        for n, line in enumerate(lines)
        if "\texon\t" in line
    ]
    (tmp_path / "exons.gtf").write_text("".join(exons))
    (tmp_path / "cds.gtf").write_text(
        "".join(line if '"G24"' in line else line.replace("\texon\t", "\tCDS\t") for line in exons)
    )
    words = [
        *words.split(),
        "--genome",
        toy.genome,
        "--reads",
        *part(toy.reads, tmp_path, "S", 0, 800),
        "--sample",
        "S",
    ]
    ours, expected = (counted(tmp_path / name, *words, "--gtf", tmp_path / f"{name}.gtf") for name in ("cds", "exons"))
    assert list(ours.counts["S"].items()) == list(expected.counts["S"].items())
    assert sum(ours.counts["S"].values()) > 300
    assert ours.qc["S"]["exonic_share"] == expected.qc["S"]["exonic_share"]


@pytest.mark.parametrize("words", ["count", thorough("count --counter htseq"), "call --gene-counts --stop-after align"])
def test_a_sheet_that_the_reads_contradict_stops_the_run_and_going_on_aligns_nothing(toy, words, tmp_path):
    bases = first_contig(toy)
    (tmp_path / "gtf").write_text('chr1\tx\texon\t1001\t3000\t.\t-\t.\tgene_id "G"; transcript_id "T";\n')
    reads = write_fastq(tmp_path / "reads.fq", [bases[start : start + 80] for start in range(1100, 2600, 5)])
    out = tmp_path / "out"

    def with_sheet(strandedness):
        header = ("sample", "fastq_1", "fastq_2", "strandedness")
        sheet = write_sheet(tmp_path / "sheet", [("S", [reads], strandedness)], header)
        return [*words.split(), "--genome", toy.genome, "--gtf", tmp_path / "gtf", "--samples", sheet]

    message = refusal(0, *with_sheet("forward"), "--out", out, PATH=PATH)
    assert "the sheet says forward, but the reads are reverse" in message
    assert "--strandedness forward" in message
    assert not (out / "counts.csv").exists()
    assert counted(out, *with_sheet("reverse")).counts == {"S": {"G": 300}}
    assert not Output(out, "").stages() & ALIGNING
    assert counted(out, *with_sheet("forward"), "--strandedness", "forward").counts == {"S": {"G": 0}}
    assert "the reads are reverse" in refusal(0, *with_sheet("forward"), "--out", out, PATH=PATH)


def test_call_refuses_barcode_reads_unless_it_is_told_that_they_are_none(pbmc, tmp_path):
    words = ["call", "--genome", pbmc.data.genome, "--reads", *pbmc.lanes[0], "--out", tmp_path, "--dry-run"]
    assert "these look like the barcode reads of a droplet library" in refusal(0, *words)
    mpirna(0, *words, "--chemistry", "none")


@pytest.mark.parametrize("bin_bits", [None, 10])
def test_scaffolds_do_not_shorten_the_introns_of_chromosomes(toy, bin_bits, tmp_path):
    """The index is mpirna's, or one with the small bins that STAR's manual advises."""
    bases = first_contig(toy)
    start = bases.index("GT", 10_000)
    end = bases.index("AG", 60_000) + 2
    spliced = bases[start - 100 : start] + bases[end : end + 100]
    reads = write_fastq(tmp_path / "reads.fq", [spliced[at : at + 100] for at in range(35, 65)])
    rng = random.Random(0)
    scaffolds = "".join(f">s{n}\n{''.join(rng.choices('ACGT', k=300))}\n" for n in range(600))
    (tmp_path / "draft.fa").write_text(f">chr1\n{bases}\n{scaffolds}")
    words = ["--genome", tmp_path / "draft.fa", "--reads", reads, "--sample", "S", "--stop-after", "align"]
    if bin_bits:
        sizes = ["--genomeSAindexNbases", 8, "--genomeChrBinNbits", bin_bits, "--genomeDir", "index"]
        run_stock("STAR", "--runMode", "genomeGenerate", "--genomeFastaFiles", "draft.fa", *sizes, cwd=tmp_path)
        words += ["--index", tmp_path / "index"]
    mpirna(0, "call", *words, "--out", tmp_path / "out")
    cigars = [record[5] for record in bam_records(Output(tmp_path / "out", "")["bam"])]
    assert [f"M{end - start}N" in cigar for cigar in cigars] == [True] * 30


@pytest.mark.parametrize("kept_genes", ["", "G24"])
def test_an_index_that_lacks_the_annotations_junctions_is_refused(toy, kept_genes, tmp_path):
    (tmp_path / "old.gtf").write_text("".join(line for line in toy.gtf.open() if f'"{kept_genes}"' in line))
    old = ["--gtf", tmp_path / "old.gtf"] if kept_genes else []
    mpirna(0, "index", "--genome", toy.genome, *old, "--out", tmp_path / "index")
    words = ["--genome", toy.genome, "--gtf", toy.gtf, "--index", tmp_path / "index", "--reads", *toy.reads]
    words += ["--out", tmp_path / "out", "--dry-run"]

    def junctions_in(index):
        return {tuple(line.split()[:3]) for path in index.glob("sjdbList.fromGTF.out.tab") for line in path.open()}

    whole = junctions_in(toy.index)
    lacking = whole - junctions_in(tmp_path / "index")
    for command in ("call", "count"):
        assert f"the index lacks {len(lacking)} of the {len(whole)} splice junctions" in refusal(0, command, *words)
    mpirna(0, "count", *words, "--index-as-is")


@pytest.mark.parametrize("name", ["fly", thorough("airway"), thorough("gm12878"), thorough("yeast")])
def test_an_index_that_stock_star_built_from_the_annotation_passes(studies, name, tmp_path):
    data = studies[name].data
    files = ["--genomeFastaFiles", data.plain_genome, "--sjdbGTFfile", studies[name].gtf, "--genomeDir", "index"]
    sizes = ["--genomeSAindexNbases", 9, "--genomeSAsparseD", 16, "--sjdbOverhang", 10]
    run_stock("STAR", "--runMode", "genomeGenerate", *files, *sizes, cwd=tmp_path)
    words = ["--genome", data.genome, "--gtf", data.gtf, "--index", tmp_path / "index", "--reads", *data.reads]
    assert "Nothing was written" in mpirna(0, "count", *words, "--out", tmp_path / "out", "--dry-run").stdout


def test_an_index_passes_whose_transcript_spans_two_genes_and_strands(toy, tmp_path):
    exons = [("a", 1000, "+"), ("b", 2000, "-"), ("a", 3000, "+")]
    line = 'chr1\t.\texon\t{}\t{}\t.\t{}\t.\tgene_id "{}"; transcript_id "t";\n'
    gtf = tmp_path / "genes.gtf"
    gtf.write_text("".join(line.format(start, start + 200, strand, gene) for gene, start, strand in exons))
    mpirna(0, "index", "--genome", toy.genome, "--gtf", gtf, "--out", tmp_path / "index")
    words = ["--genome", toy.genome, "--gtf", gtf, "--index", tmp_path / "index", "--reads", *toy.reads]
    assert "Nothing was written" in mpirna(0, "count", *words, "--out", tmp_path / "out", "--dry-run").stdout


def test_trimming_removes_the_poly_a_tails_of_three_prime_kits(toy, tmp_path):
    bases = first_contig(toy)
    inserts = [
        bases[start : start + 45] for start in range(1000, 3000, 10) if "A" not in bases[start + 42 : start + 45]
    ]
    reads = write_fastq(tmp_path / "reads.fq", [f"{insert}{'A' * 35}AGATCGGAAGAGCACACGTC" for insert in inserts])
    words = [
        "--genome",
        toy.genome,
        "--gtf",
        toy.gtf,
        "--index",
        toy.index,
        "--reads",
        reads,
        "--sample",
        "S",
        "--trim",
    ]
    trimmed = counted(tmp_path / "trimmed", "count", *words).qc["S"]
    untrimmed = counted(tmp_path / "untrimmed", "count", *words, "--keep-poly-a").qc["S"]
    assert int(trimmed["uniquely_mapped"]) == len(inserts) > 50
    assert int(trimmed["trim_passed_bases"]) <= 45 * len(inserts)
    assert int(untrimmed["trim_passed_bases"]) == 80 * len(inserts)


def test_cells_in_a_bam_file_are_not_counted_together_unasked(toy, tmp_path):
    bam = toy.call(2)["bam"]
    with pysam.AlignmentFile(str(bam)) as source, pysam.AlignmentFile(str(tmp_path / "S.bam"), "wb", source) as tagged:
        for record in source:
            record.set_tag("CB", "ACGTACGTACGTACGT-1")
            tagged.write(record)
    words = ["count", "--genome", toy.genome, "--gtf", toy.gtf, "--bam", tmp_path / "S.bam"]
    assert "cell barcodes in the tag CB" in refusal(0, *words, "--out", tmp_path / "out")
    assert sum(counted(tmp_path / "out", *words, "--chemistry", "none").counts["S"].values()) > 1000


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("count --reads a b --chemistry dropseq --counter star", "--counter is not for droplet libraries"),
        ("count --reads a b --chemistry dropseq --counter featurecounts", "--counter is not for droplet libraries"),
        ("count --reads a b --chemistry dropseq --no-umis", "--no-umis is not for droplet libraries"),
        ("count --reads a b --reads c d", "--reads takes one file or the two of a pair, not 4"),
        ("count --samples a --samples b", "--samples: it takes one file, and is given twice"),
        ("call --reads a --intervals a --intervals b", "--intervals: it takes one file, and is given twice"),
        ("call --reads a --keep-poly-a", "--keep-poly-a needs --trim"),
        ("call --samples {sheet} --trim", "--trim has no effect on the samples of"),
    ],
)
def test_a_flag_that_would_be_ignored_is_refused(words, cause, tmp_path):
    (tmp_path / "sheet").write_text("sample,bam\nS,S.bam\n")
    words = words.format(sheet=tmp_path / "sheet").split()
    assert cause in refusal(0, *words, "--genome", "g", "--gtf", "g", "--out", tmp_path / "out", status=2)


def test_a_harmless_flag_without_effect_is_named(toy, tmp_path):
    messages = mpirna(0, *toy.arguments(tmp_path), "--stop-after", "align", "--min-qd", 3, "--dry-run").stderr
    assert "--known-sites and --min-qd can have no effect with --stop-after align" in messages


def test_a_star_or_fastp_that_is_too_old_is_refused(toy, library, tmp_path):
    star = script(tmp_path / "STAR", 'STAR "$@" | sed "s/STAR version=.*/STAR version=2.7.10a/"')
    droplets = library("dropseq")
    words = [*droplets.reference, *droplets.kit, "--reads", *droplets.lanes[0], "--star", star, "--out", tmp_path / "a"]
    assert "is STAR 2.7.10a, and droplets need 2.7.10b" in refusal(0, *words)
    fastp = script(tmp_path / "fastp", "echo fastp 0.20.1")
    assert "--trim needs 0.22" in refusal(0, *toy.arguments(tmp_path / "b"), "--trim", "--fastp", fastp)


@pytest.mark.thorough
def test_an_index_is_built_from_over_a_million_junctions(tmp_path):
    """Each exon of 20 bases is followed by an intron of 20. Such short reads keep the index small."""
    transcripts = 10_200
    exons = 100
    rng = random.Random(0)
    bases = "".join(rng.choices("ACGT", k=transcripts * 41 + 20 * exons * 110))
    # STAR has room for only as many bases of junctions as the genome has.
    (tmp_path / "genome.fa").write_text(f">c\n{bases}{'N' * 9_000_000}\n")
    with (tmp_path / "genes.gtf").open("w") as gtf:
        for transcript in range(transcripts):
            # Introns differ in length too, or STAR would take many for shifts of one another.
            names = f'gene_id "{transcript}"; transcript_id "{transcript}";'
            step = 40 + transcript % 1999
            for start in range(1 + 41 * transcript, 1 + 41 * transcript + step * (exons + 1), step):
                gtf.write(f"c\tx\texon\t{start}\t{start + 19}\t.\t+\t.\t{names}\n")
    files = ["--genome", tmp_path / "genome.fa", "--gtf", tmp_path / "genes.gtf"]
    mpirna(0, "index", *files, "--read-length", 4, "--out", tmp_path / "index")
    assert (tmp_path / "index/sjdbList.out.tab").read_bytes().count(b"\n") > 1_000_000
