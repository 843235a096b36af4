"""Trimming, library QC and the tables for DESeq2, against fastp, Picard and planted flaws."""

import json
import shutil
import subprocess
import sys
from io import StringIO

import numpy as np
import pandas as pd
import pysam
import pytest
from xopen import xopen

from mpirna.formats.annotation.transcripts import ref_flat_text
from mpirna.formats.qc_store import QcStore
from mpirna.formats.state.markers import digest_of
from tests.once import made_once
from tests.people import Population, draw_people
from tests.pipelines import Output, mpirna, refusal, run_stock, thorough
from tests.studies import PATH, Counted, rows_of, write_sheet

FLAWS = {
    "dna": "DNA",
    "degraded": "degraded RNA",
    "rrna": "that its removal failed",
    "short": "read-through that --trim would remove",
}
HEALTHY = ["healthy 1, é", "healthy.2", "007", "healthy_4", "healthy5", "healthy6"]


@pytest.fixture(scope="module")
def libraries(public_data):
    """A folder with a sheet, and an annotation in which the last gene is rRNA. Six genes are up in the treated."""
    data = public_data["fly"]

    def simulate(folder):
        world = Population(data, folder, genes=40, bases_per_snp=500)
        (person,), rrna = draw_people(world.frequencies, 1, world.rng), f'gene_id "{list(world.genes)[-1][0]}";'
        (folder / "genes.gtf").write_text(data.gtf.read_text().replace(rrna, f'{rrna} gene_biotype "rRNA";'))
        (folder / "up").write_text(" ".join(gene for gene, _ in list(world.genes)[:6]))
        usual, up = np.append(world.rng.uniform(20, 60, 39), 10), np.where(np.arange(40) < 6, 4, 1)
        inserts = {name: world.rna(person, world.rng.poisson(usual * up ** (n % 2))) for n, name in enumerate(HEALTHY)}
        inserts |= {"dna": world.rna(person, usual) + world.dna(2000), "degraded": world.rna(person, usual, decay=400)}
        inserts |= {"rrna": world.rna(person, np.append(usual[:-1], 700)), "short": world.rna(person, usual, length=85)}
        rows = [
            (name, world.sequenced(n, own), "", "treated" if n % 2 else "control")
            for n, (name, own) in enumerate(inserts.items())
        ]
        write_sheet(folder / "sheet", rows, ("sample", "fastq_1", "fastq_2", "strandedness", "condition"))

    return made_once(data.work / "flawed", simulate)


@pytest.fixture(scope="module")
def counted(libraries, studies):
    return studies["fly"].count(2, "--samples", libraries / "sheet", "--gtf", libraries / "genes.gtf")


def causes_in(qc):
    return {
        name: [own.partition("suggests ")[2] for own in row["problems"].split("; ") if own] for name, row in qc.items()
    }


def test_each_flaw_is_flagged_with_its_cause_and_healthy_libraries_are_not(counted):
    assert causes_in(counted.qc) == {name: [] for name in HEALTHY} | {name: [cause] for name, cause in FLAWS.items()}
    assert "dna: QC suggests DNA" in counted.messages
    assert "% of reads lie between genes, which suggests DNA" in (counted.folder / "report.html").read_text()


@pytest.mark.thorough
def test_call_flags_the_same(libraries, public_data, counted):
    options = [
        "--samples",
        libraries / "sheet",
        "--gtf",
        libraries / "genes.gtf",
        "--gene-counts",
        "--stop-after",
        "align",
    ]
    assert causes_in(Counted(public_data["fly"].call(2, *options).folder, "").qc) == causes_in(counted.qc)


def test_the_tables_agree_with_the_matrix(counted):
    counts, tpm, genes, samples = (
        pd.read_csv(counted.folder / f"{name}.csv", index_col=0) for name in ("counts", "tpm", "genes", "samples")
    )
    assert list(samples.index) == list(counts) == [*HEALTHY, *FLAWS] and list(samples) == ["condition"]
    assert list(genes.index) == list(counts.index) and (genes.biotype == "rRNA").sum() == 1
    assert genes.loc["FBgn0031208"].tolist()[2:] == ["chr2L", 7529, 9484, "+", 1880]
    rates = counts.div(genes.length, axis=0)
    assert tpm.to_numpy() == pytest.approx((1e6 * rates / rates.sum()).fillna(0).to_numpy(), rel=1e-5)
    components = QcStore.read(counted.folder / "qc.h5").relations["components"]
    assert components.shape == (len(samples), 2)


@pytest.mark.thorough
def test_pydeseq2_finds_the_planted_differences(libraries, studies, tmp_path):
    from pydeseq2.dds import DeseqDataSet
    from pydeseq2.ds import DeseqStats

    (tmp_path / "sheet").write_text("".join((libraries / "sheet").read_text().splitlines(keepends=True)[:7]))
    out = studies["fly"].count(2, "--samples", tmp_path / "sheet").folder
    counts, samples = (pd.read_csv(out / name, index_col=0) for name in ("counts.csv", "samples.csv"))
    (model := DeseqDataSet(counts=counts.T, metadata=samples, design="~condition", n_cpus=1)).deseq2()
    (tests := DeseqStats(model, contrast=["condition", "treated", "control"], n_cpus=1)).summary()
    found = tests.results_df.query("padj < 0.01 and log2FoldChange > 1")
    assert set(found.index) == set((libraries / "up").read_text().split())


@pytest.mark.thorough
def test_multiqc_shows_every_section_under_the_samples_names(libraries, studies, tmp_path):
    run = studies["fly"].count(2, "--samples", libraries / "sheet", "--trim", "--rna-metrics")
    multiqc = [sys.executable, "-m", "multiqc", "--no-version-check", "--no-ai", "--strict"]
    done = subprocess.run([*multiqc, shutil.copytree(run.folder, tmp_path / "out")], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr
    found = json.loads((tmp_path / "multiqc_data/multiqc_data.json").read_text())["report_plot_data"]
    sections = [path.name.removesuffix("_mqc.json") for path in (run.folder / "multiqc").iterdir()]
    assert len(sections) == 12
    for section in sections:
        (plot,) = (own for name, own in found.items() if name.startswith(f"mpirna_{section}"))
        text = json.dumps(plot["datasets"][0], ensure_ascii=False)
        assert [name for name in [*HEALTHY, *FLAWS] if f'"{name}"' not in text] == [], section
    assert causes_in(run.qc)["short"] == []


def by_fastp(reads, offset, folder, *options):
    """Its own --phred64 converts nothing in 0.23.2."""
    files, converted = [], bytes.maketrans(bytes(range(offset, 127)), bytes(range(33, 160 - offset)))
    for mate, path in enumerate(reads, 1):
        with xopen(path, "rb") as lines:
            text = b"".join(line.translate(converted) if n % 4 == 3 else line for n, line in enumerate(lines))
        (folder / f"whole{mate}.fq").write_bytes(text)
        files += [f"--in{mate}", f"whole{mate}.fq", f"--out{mate}", f"{mate}.fq"]
    run_stock("fastp", *files, "--thread", 1, "--dont_eval_duplication", *options, cwd=folder)
    return json.loads((folder / "fastp.json").read_text())


def reads_in(*fastqs):
    reads = sorted((own.sequence, own.quality) for path in fastqs for own in pysam.FastxFile(str(path)))
    return len(reads), digest_of(reads)


@pytest.mark.parametrize(
    ("name", "ranks", "chunk"),
    [
        ("short", 2, 300),
        thorough("short", 1, 9000),
        *(thorough(name, 3, 777) for name in ("gm12878", "airway", "fly", "yeast")),
    ],
)
def test_trimmed_reads_are_those_of_fastp_on_the_whole_file(libraries, studies, tmp_path, name, ranks, chunk):
    study = studies.get(name, studies["fly"])
    reads = sorted(libraries.glob("9_?.fq")) if name == "short" else study.data.reads
    (tmp_path / "ours").mkdir()
    (tmp_path / "copy").write_text(f'#!/bin/sh\ncat "$@" > "$(mktemp -p {tmp_path}/ours)"\n')
    (tmp_path / "copy").chmod(0o755)
    options = ["--reads", *reads, "--sample", "S", "--trim", "--preprocess", tmp_path / "copy", "--chunk-reads", chunk]
    qc = study.count(ranks, *options).qc["S"]
    adaptors = ["--adapter_sequence", qc["trim_adaptors"], "--adapter_sequence_r2", qc["trim_adaptors"]]
    report = by_fastp(
        reads, study.data.quality_offset, tmp_path, "--trim_poly_g", "--trim_poly_x", "--cut_tail", *adaptors
    )
    assert reads_in(*(tmp_path / "ours").iterdir()) == reads_in(*tmp_path.glob("?.fq")) != reads_in()
    assert int(qc["trim_adaptor_reads"]) == report["adapter_cutting"]["adapter_trimmed_reads"]
    assert int(qc["trim_passed_bases"]) == report["summary"]["after_filtering"]["total_bases"]
    assert (int(qc["input_reads"]) - int(qc["dropped_reads"])) * len(reads) == int(qc["trim_passed_reads"])


def test_a_sample_that_trimming_drops_is_flagged(plate):
    qc = plate.count(0, "--reads", *plate.samples["cell1"], "--sample", "S", "--fastp-args", "-l 200").qc["S"]
    assert qc["problems"].startswith("100% of reads were dropped before alignment")


def test_another_kits_adaptor_is_found_in_the_first_reads(libraries, public_data, tmp_path):
    text = (libraries / "9_1.fq").read_text().replace("AGATCGGAAGAGCACACGT", "CTGTCTCTTATACACATCT")
    (tmp_path / "nextera.fq").write_text(text)
    options = ["--reads", tmp_path / "nextera.fq", "--stop-after", "align", "--chunk-reads", 400]
    qc = Counted(public_data["fly"].call(2, *options, "--fastp-args", "-l 30").folder, "").qc["S"]
    assert qc["trim_adaptors"] == "CTGTCTCTTATACACATCT"
    assert int(qc["trim_adaptor_reads"]) > 0.3 * int(qc["input_reads"])
    arguments = public_data["fly"].arguments(tmp_path / "out")
    assert "chunking" in refusal(0, *arguments, "--fastp-args", "--dedup", status=2)


def picard(data, tool, *arguments, folder):
    run_stock(data.gatk, tool, "-O", folder / "metrics", *arguments, cwd=folder, PATH=f"{folder}:{PATH}")
    text = (folder / "metrics").read_text().partition("## METRICS")[2].partition("\n\n")[0]
    return pd.read_csv(StringIO(text), sep="\t", skiprows=1).iloc[0]


@pytest.mark.parametrize("name", [thorough(name) for name in ("fly", "gm12878", "airway", "yeast")])
def test_figures_equal_those_of_picard_and_fastp(public_data, tmp_path, name):
    data = public_data[name]
    run = data.call(2, "--stop-after", "align", "--chunk-reads", 3000, batch_bytes=200_000)
    qc, curves = Counted(run.folder, "").qc["S"], QcStore.read(run.folder / "qc.h5").curves
    (tmp_path / "flat").write_text(ref_flat_text(data.gtf))
    rna = picard(
        data, "CollectRnaSeqMetrics", "-I", run["bam"], "--REF_FLAT", "flat", "-STRAND", "NONE", folder=tmp_path
    )
    shares = [float(qc[f"{kind}_share"]) for kind in ("exonic", "intronic", "intergenic")]
    assert shares == pytest.approx([rna.PCT_MRNA_BASES, rna.PCT_INTRONIC_BASES, rna.PCT_INTERGENIC_BASES], abs=2e-6)
    if len(data.reads) == 2:
        (tmp_path / "Rscript").symlink_to(shutil.which("true"))  # Picard insists on drawing a plot.
        inserts = picard(data, "CollectInsertSizeMetrics", "-I", run["bam"], "-H", "plot", folder=tmp_path)
        print(name, qc["insert_size"], inserts.MEDIAN_INSERT_SIZE)
        assert float(qc["insert_size"]) == pytest.approx(inserts.MEDIAN_INSERT_SIZE, rel=0.02)
    report = by_fastp(data.reads, data.quality_offset, tmp_path)
    totals = report["summary"]["before_filtering"]
    assert [float(qc["q30_share"]), float(qc["gc_share"])] == pytest.approx([totals["q30_rate"], totals["gc_content"]])
    for mate in range(1, len(data.reads) + 1):
        theirs = report[f"read{mate}_before_filtering"]
        assert curves[f"quality_{mate}"][0] == pytest.approx(theirs["quality_curves"]["mean"], rel=1e-5)
        for letter in "ACGTN":
            assert curves[f"{letter}_{mate}"][0] == pytest.approx(theirs["content_curves"][letter], rel=1e-5)


def test_alignments_give_the_figures_of_their_reads(toy, plate):
    bam = toy.call(2)["bam"]
    curves = QcStore.read(plate.count(2, "--bam", bam).folder / "qc.h5").curves
    firsts = [own for own in pysam.AlignmentFile(str(bam)) if own.is_read1 and not own.is_secondary]
    assert len(firsts) > 1000
    assert curves["quality_1"][0] == pytest.approx(np.mean([own.get_forward_qualities() for own in firsts], axis=0))
    assert curves["A_1"][0] == pytest.approx(
        (np.array([list(own.get_forward_sequence()) for own in firsts]) == "A").mean(axis=0)
    )


@pytest.mark.parametrize("counter", ["featurecounts", thorough("star")])
def test_another_strandedness_needs_no_alignment(plate, tmp_path, counter):
    options = ["--counter", counter] if counter == "star" else []
    out = shutil.copytree(plate.count(2, *options).folder, tmp_path / "out")
    for strandedness in ("reverse", "unstranded"):
        mpirna(0, *plate.arguments(out), "--samples", plate.sheet, *options, "--strandedness", strandedness)
        assert not Output(out, "").stages() & {"align", "align first reads"}
        fresh = plate.count(2, *options, *["--strandedness", strandedness] * (strandedness == "reverse"))
        for name in ("counts.csv", "tpm.csv", *["qc.csv"] * (strandedness == "reverse")):
            assert rows_of(out / name) == rows_of(fresh.folder / name)


def test_the_sheet_is_not_overwritten_and_an_edited_table_is_kept(plate, tmp_path):
    sheet = shutil.copy(plate.sheet, tmp_path / "samples.csv")
    assert "samples.csv: this run reads it" in refusal(0, *plate.arguments(tmp_path), "--samples", sheet)
    sheet = sheet.rename(tmp_path / "sheet.csv")
    mpirna(0, *plate.arguments(tmp_path), "--samples", sheet)
    written = (tmp_path / "tpm.csv").read_text()
    (tmp_path / "tpm.csv").write_text(written.replace("gene_id", "Gene_ID"))
    mpirna(0, *plate.arguments(tmp_path), "--samples", sheet)
    assert (tmp_path / "tpm.csv").read_text() == written
    assert [path.read_text()[:7] for path in tmp_path.glob("previous/*/tpm.csv")] == ["Gene_ID"]


@pytest.mark.thorough
def test_one_deep_locus_decides_no_sign_and_few_genes_are_one(public_data, studies, tmp_path):
    world = Population(public_data["fly"], tmp_path, genes=40, bases_per_snp=500)
    (person,) = draw_people(world.frequencies, 1, world.rng)
    is_first = np.arange(40) == 0
    gene_ends = np.maximum.accumulate(np.sort(world.between, axis=0)[:, 1])
    gap = gene_ends[np.argmax((np.sort(world.between[:, 0])[1:] - gene_ends[:-1])[:50])] + 100
    starts = gap + world.rng.integers(500, size=5000)
    inserts = {
        "insertion": world.rna(person, 40) + [world.genome.bases[start : start + 220].tobytes() for start in starts],
        "decay": world.rna(person, 40) + world.rna(person, 5000 * is_first, decay=300),
        "few": world.rna(person, 300 * (np.arange(40) < 6)),
    }
    rows = [(name, world.sequenced(name, fragments)) for name, fragments in inserts.items()]
    qc = studies["fly"].count(2, "--samples", write_sheet(tmp_path / "sheet", rows)).qc
    assert float(qc["insertion"]["intergenic_share"]) > 0.7
    assert causes_in(qc) == {"insertion": [], "decay": [], "few": ["too little RNA, or the wrong annotation"]}
