"""`mpirna count` against the stock tools run on one whole sample at a time."""

import json
import re
import warnings
from collections import defaultdict

import anndata
import pysam
import pytest

from tests.pipelines import bam_records, run_stock, thorough
from tests.studies import rows_of

COUNTERS = {"star": "featurecounts htseq star", "hisat2": "featurecounts htseq"}
CASES = [("fly", aligner, counter) for aligner, counters in COUNTERS.items() for counter in counters.split()]
CASES += [(name, "star", "featurecounts") for name in ("airway", "gm12878", "yeast")]
ALWAYS = {("fly", "star", "featurecounts", 2), ("fly", "star", "star", 3), ("fly", "hisat2", "htseq", 2)}
TINY_CHUNKS = {1: 1700, 2: 333, 3: 901}


def run(study, ranks, aligner="star", counter="featurecounts"):
    return study.count(ranks, "--counter", counter, "--chunk-reads", TINY_CHUNKS[ranks], aligner=aligner)


def serial(studies, name, sample, aligner="star"):
    study = studies[name]
    return study.serial(study.samples[sample], aligner, COUNTERS[aligner] if name == "fly" else "featurecounts")


def star_totals(folder):
    lines = (line.strip().partition(" |\t") for line in (folder / "Log.final.out").read_text().splitlines())
    log = {name: value for name, _, value in lines}
    return {
        "input_reads": log["Number of input reads"],
        "uniquely_mapped": log["Uniquely mapped reads number"],
        "multi_mapped": log["Number of reads mapped to multiple loci"],
        "star_too_many_loci": log["Number of reads mapped to too many loci"],
        "star_too_many_mismatches": log["Number of reads unmapped: too many mismatches"],
        "star_too_short": log["Number of reads unmapped: too short"],
        "star_other": log["Number of reads unmapped: other"],
    }


def hisat2_totals(folder):
    lines = {
        "input_reads": "reads; of these",
        "hisat2_concordant_once": "aligned concordantly exactly 1 time",
        "hisat2_concordant_multi": "aligned concordantly >1 times",
        "hisat2_discordant_once": "aligned discordantly 1 time",
        "hisat2_mates_unaligned": r"\) aligned 0 times",
        "hisat2_mates_once": "aligned exactly 1 time",
        "hisat2_mates_multi": "aligned >1 times",
    }
    summary = (folder / "summary.txt").read_text()
    return {name: re.search(rf"^ *(\d+) .*{line}", summary, re.MULTILINE)[1] for name, line in lines.items()}


@pytest.mark.parametrize(
    ("name", "aligner", "counter", "ranks"),
    [(*case, ranks) if (*case, ranks) in ALWAYS else thorough(*case, ranks) for case in CASES for ranks in TINY_CHUNKS],
)
def test_counts_and_totals_are_the_serial_tools(studies, name, aligner, counter, ranks):
    ours = run(studies[name], ranks, aligner, counter)
    assert list(ours.counts) == list(studies[name].samples)
    for sample, qc in ours.qc.items():
        theirs = serial(studies, name, sample, aligner)
        counts, totals = theirs.counts_and_totals(counter)
        assert (qc["strandedness"], qc["strandedness_source"]) == (studies[name].strandedness, "inferred")
        assert ours.counts[sample] == counts
        assert totals.items() <= ours.totals(sample, counter).items()
        assert (star_totals if aligner == "star" else hisat2_totals)(theirs.folder).items() <= qc.items()
        assert int(qc["counted_reads"]) == sum(counts.values()) > 1000
        assert int(qc["genes_detected"]) == sum(count > 0 for count in counts.values())


@pytest.mark.parametrize(("name", "aligner", "counter"), [CASES[0], *(thorough(*case) for case in CASES[1:])])
def test_qc_is_the_same_on_any_ranks(studies, name, aligner, counter):
    assert run(studies[name], 2, aligner, counter).qc == run(studies[name], 3, aligner, counter).qc


@pytest.mark.thorough
def test_mitochondrial_share_is_of_the_unique_reads_and_empty_without_such_a_contig(studies):
    with pysam.AlignmentFile(str(serial(studies, "yeast", "yeast").folder / "Aligned.out.bam")) as bam:
        contigs = [record.reference_name for record in bam if record.get_tag("NH") == 1]
    qc = run(studies["yeast"], 2).qc["yeast"]
    assert float(qc["mito_share"]) == contigs.count("Mito") == 0
    share = studies["yeast"].count(0, "--mito-contigs", "II", "IV").qc["yeast"]["mito_share"]
    assert 0 < float(share) == pytest.approx((contigs.count("II") + contigs.count("IV")) / len(contigs), rel=1e-5)
    assert qc["spike_in_share"] == run(studies["fly"], 2).qc["s1"]["mito_share"] == ""


def test_anndata_opens_the_matrix_without_a_warning_and_it_equals_the_csv(studies):
    ours = run(studies["fly"], 2)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        matrix = anndata.read_h5ad(ours.folder / "counts.h5ad")
    assert matrix.X.format == "csr"
    assert matrix.to_df().to_dict("index") == ours.counts
    assert list(matrix.obs["uniquely_mapped"]) == [int(row["uniquely_mapped"]) for row in ours.qc.values()]
    stock = rows_of(serial(studies, "fly", "s1").folder / "featurecounts.txt", "\t")[2:]
    assert list(matrix.var.columns) == ["name", "contig", "biotype", "exon_length"]
    genes = list(matrix.var[["contig", "exon_length"]].itertuples())
    assert genes == [(row[0], row[1].partition(";")[0], int(row[5])) for row in stock]
    run_file = json.loads((ours.folder / "run.json").read_text())
    assert (run_file["command"], list(run_file["tools"])) == ("count", ["STAR", "featureCounts"])


@pytest.mark.thorough
def test_kept_bams_hold_the_serial_alignments_in_order(studies, tmp_path):
    """HISAT2 on yeast has many ties, which it breaks by the read's name."""
    for name, aligner, file in [("fly", "star", "Aligned.out.bam"), ("yeast", "hisat2", "aligned.sam")]:
        study = studies[name]
        options = ["--keep-bam", "--chunk-reads", 700]
        ours = study.count(3, *options, aligner=aligner, part_records=3000, ranks_per_node=2, run_bytes=50_000)
        for sample in study.samples:
            bam = ours.folder / "samples" / sample / f"{sample}.bam"
            records, theirs = bam_records(bam), bam_records(serial(studies, name, sample, aligner).folder / file)
            assert sorted(records) == sorted((*r[:11], *sorted([*r[11:], f"RG:Z:{sample}"])) for r in theirs)
            with pysam.AlignmentFile(str(bam)) as indexed:
                places = [(record.reference_id % (1 << 32), record.reference_start) for record in indexed]
                assert places == sorted(places)
                assert indexed.mapped + indexed.unmapped == len(records)


def ref_flat(gtf):
    exons, coding = defaultdict(list), defaultdict(list)
    for contig, _, kind, start, end, _, strand, _, text in (row for row in rows_of(gtf, "\t") if len(row) == 9):
        if kind in ("exon", "CDS", "stop_codon"):
            key = (*(re.search(f'{name}_id "(.*?)"', text)[1] for name in ("gene", "transcript")), contig, strand)
            (exons if kind == "exon" else coding)[key].append((int(start) - 1, int(end)))
    for key, spans in exons.items():
        starts, ends = zip(*sorted(spans), strict=True)
        cds = [edge for span in coding[key] for edge in span] or [ends[-1]]
        lists = [",".join(map(str, edges)) for edges in (starts, ends)]
        yield "\t".join(map(str, [*key, starts[0], ends[-1], min(cds), max(cds), len(spans), *lists])) + "\n"


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("data", "sample", "commonest"), [("fly", "s2", "utr_bases"), ("yeast", "yeast", "coding_bases")]
)
def test_picard_totals_are_those_of_the_whole_sample(studies, gatk, tmp_path, data, sample, commonest):
    study = studies[data]
    options = ["--rna-metrics", "--strandedness", "reverse", "--chunk-reads", 500]
    ours = study.count(2, "--reads", *study.samples[sample], "--sample", sample, *options)
    (tmp_path / "flat").write_text("".join(ref_flat(study.gtf)))
    pysam.sort("-o", str(tmp_path / "sorted.bam"), str(serial(studies, data, sample).folder / "Aligned.out.bam"))
    picard = [gatk, "CollectRnaSeqMetrics", "-I", "sorted.bam", "--REF_FLAT", "flat"]
    picard += ["-O", "metrics", "--STRAND_SPECIFICITY", "SECOND_READ_TRANSCRIPTION_STRAND"]
    run_stock(*picard, cwd=tmp_path)
    names, values = (tmp_path / "metrics").read_text().partition("RnaSeqMetrics\n")[2].lower().splitlines()[:2]
    theirs, totals = dict(zip(names.split("\t"), values.split("\t"), strict=True)), ours.totals(sample, "picard")
    assert totals == {name: int(theirs[name]) for name in totals}
    assert min(totals[name] for name in (commonest, "intronic_bases", "correct_strand_reads")) > 0
    assert f"counted as reverse, as the flag says, but the reads look {study.strandedness}" in ours.messages
