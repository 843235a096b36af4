"""--transcripts beside STAR and Salmon, and beside the truth."""

import gzip
import json
import shutil

import anndata
import numpy as np
import pandas as pd
import pyBigWig
import pysam
import pytest

from mpirna.report.trace import read_trace
from tests.isoforms import Isoforms, log_correlation, quant_in
from tests.pipelines import Dataset, lines_of, mpirna, part, refusal, run_stock, thorough
from tests.studies import Study, write_sheet

ALL = ("--transcripts", "--junction-counts", "--bigwig", "--bootstraps", 3)
LIBRARY_TYPES = {"unstranded": "IU", "reverse": "ISR", "forward": "SF"}


def table_in(folder, name):
    return pd.read_csv(folder / name, index_col=0, keep_default_na=False)


@pytest.fixture(scope="session")
def gencode(public_data, studies):
    """GM12878 with many isoforms for each gene."""
    data = public_data["gm12878"]
    work = data.work.with_name("gencode")
    work.mkdir(exist_ok=True)
    gtf = public_data.root / "gm12878/gencode.gtf.gz"
    dataset = Dataset(work, data.gatk, data.genome, gtf, data.reads, quality_offset=64)
    return Study(dataset, studies["gm12878"].samples, "reverse")


@pytest.mark.parametrize("name", ["fly", thorough("gencode"), thorough("airway"), thorough("yeast")])
def test_real_libraries_agree_with_salmon(studies, name, request):
    study = request.getfixturevalue(name) if name == "gencode" else studies[name]
    run = study.count(2, *ALL)
    for sample, reads in list(study.samples.items())[:2]:
        ours = quant_in(run.folder / "samples" / sample)
        theirs = quant_in(Isoforms(study.data).stock(reads, LIBRARY=LIBRARY_TYPES[study.strandedness]) / "salmon")
        correlation = log_correlation(ours.NumReads, theirs.NumReads)
        print(f"{sample}: {correlation:.4f}, with {ours.NumReads.sum():.0f} and {theirs.NumReads.sum():.0f} reads")
        # With so few reads of the fly's similar isoforms, Salmon's own result differs from run to run. The next test
        # is the sharp one for the fly.
        assert correlation >= (0.93 if name == "fly" else 0.995)
        assert ours.NumReads.sum() == pytest.approx(theirs.NumReads.sum(), rel=0.01)
        assert ours.NumReads.sum() == pytest.approx(int(run.qc[sample]["transcript_reads"]), abs=1)
        assert ours.TPM.sum() == pytest.approx(1e6)
        long = theirs.index[theirs.Length > 1000]
        assert (ours.Length[long] == theirs.Length[long]).all()
        assert np.allclose(ours.EffectiveLength[long], theirs.EffectiveLength[long], rtol=0.05)


@pytest.mark.thorough
def test_all_fly_reads_agree_with_salmon_without_its_error_model(studies, tmp_path):
    """That model moves reads to antisense transcripts, which fit them no better."""
    fly = studies["fly"]
    reads = [tmp_path / f"all_{mate}.fq.gz" for mate in (0, 1)]
    for mate, path in enumerate(reads):
        path.write_bytes(b"".join(files[mate].read_bytes() for files in fly.samples.values()))
    ours = quant_in(fly.count(2, "--reads", *reads, "--sample", "S", "--transcripts").folder / "samples/S")
    theirs = quant_in(Isoforms(fly.data).stock(reads, LIBRARY="IU", SALMON_ARGS="--noErrorModel") / "salmon")
    correlation = log_correlation(ours.NumReads, theirs.NumReads)
    print(correlation)
    assert correlation >= 0.995


@pytest.mark.thorough
@pytest.mark.parametrize("seed", [11, 12, 13])
def test_the_error_on_known_isoforms_is_no_larger_than_salmons(gencode, tmp_path, seed):
    isoforms = Isoforms(gencode.data)
    genes = table_in(gencode.count(2, *ALL).folder, "tx2gene.csv").gene_id
    reads, truth = isoforms.simulate(tmp_path, seed, 100_000, genes)
    ours = quant_in(gencode.count(2, "--reads", *reads, "--sample", "S", "--transcripts").folder / "samples/S")
    stock = isoforms.stock(reads, LIBRARY="IU", QUALITY_OFFSET="33")

    def run_salmon(out):
        inputs = ["--targets", isoforms.fasta, "--alignments", stock / "Aligned.toTranscriptome.out.bam"]
        run_stock("salmon", "--no-version-check", "quant", "--threads", 1, "--libType", "IU", *inputs, "--output", out)
        return quant_in(out)

    def errors(quant):
        estimate = quant.NumReads[truth.index]
        return np.abs(np.log1p(estimate) - np.log1p(truth)).mean(), np.abs(estimate - truth).sum() / truth.sum()

    # Salmon's errors differ from run to run on the same alignments.
    theirs = np.array([errors(run_salmon(tmp_path / f"salmon{number}")) for number in range(10)])
    print(f"mean error of the logarithms, and share of misplaced reads: {np.round(errors(ours), 4)}")
    print("Salmon's lowest, mean and highest:", *np.round([theirs.min(0), theirs.mean(0), theirs.max(0)], 4))
    # A difference within the spread of Salmon's own runs is none.
    assert all(np.less_equal(errors(ours), theirs.mean(axis=0) + theirs.std(axis=0)))


@pytest.mark.thorough
def test_a_three_prime_kit_is_recognised_and_not_divided_by_length(studies, tmp_path):
    fly = studies["fly"]
    genes = table_in(fly.count(2, *ALL).folder, "tx2gene.csv").gene_id
    reads, truth = Isoforms(fly.data).simulate(tmp_path, 1, 20_000, genes, near_end=True)
    run = fly.count(1, "--reads", reads[0], "--sample", "S", "--transcripts")
    assert run.qc["S"]["length_correction"] == "off"
    ours = quant_in(run.folder / "samples/S")
    assert np.allclose(ours.TPM, 1e6 * ours.NumReads / ours.NumReads.sum(), atol=0.1)
    forced = fly.count(1, "--reads", reads[0], "--sample", "S", "--transcripts", "--length-correction", "on")
    true_tpm = truth.groupby(genes).sum() * 1e6 / truth.sum()
    errors = [(table_in(one.folder, "estimated_gene_tpm.csv").S - true_tpm).abs().sum() for one in (run, forced)]
    assert errors[0] < errors[1] / 2
    assert {row["length_correction"] for row in fly.count(2, *ALL).qc.values()} == {"on"}


@pytest.mark.thorough
@pytest.mark.parametrize("command", ["count", "call"])
def test_all_samples_get_the_majoritys_length_correction(studies, tmp_path, command):
    fly = studies["fly"]
    genes = table_in(fly.count(2, *ALL).folder, "tx2gene.csv").gene_id
    ends, _ = Isoforms(fly.data).simulate(tmp_path, 1, 8000, genes, near_end=True)
    rows = [("ends", ends), ("shallow", part(ends, tmp_path, "shallow", 0, 100))]
    arguments = [command, *fly.data.reference, "--out", tmp_path / "out", "--bootstraps", 2]
    arguments += ["--stop-after", "align"] if command == "call" else []
    for more_rows, expected in [([], "off"), ([(name, fly.samples[name]) for name in ("s3", "s4")], "on")]:
        mpirna(2, *arguments, "--samples", write_sheet(tmp_path / "sheet.csv", rows + more_rows))
        assert set(table_in(tmp_path / "out", "qc.csv").length_correction) == {expected}
        lengths = table_in(tmp_path / "out", "estimated_gene_lengths.csv")
        assert set((lengths == 100).all()) == {expected == "off"}


@pytest.mark.thorough
def test_call_warns_of_a_wrong_strand_and_a_copied_folder_goes_on(toy, tmp_path):
    arguments = [*toy.arguments(tmp_path), "--stop-after", "align"]
    messages = mpirna(1, *arguments, *ALL, "--chimeras", "--strandedness", "forward").stderr
    assert "but the reads look unstranded" in messages
    shutil.rmtree(tmp_path / ".mpirna")
    mpirna(1, *arguments, "--bigwig")
    assert not [
        file for pattern in ("quant.sf", "*.junc*", "aux_info/*/*") for file in tmp_path.glob(f"samples/S/{pattern}")
    ]


@pytest.mark.thorough
def test_a_large_plate_gets_sparse_tables(toy, plate, tmp_path):
    (tmp_path / "reads").mkdir()
    reads = lines_of(toy.reads[0])
    for cell in range(1001):
        (tmp_path / f"reads/{cell}.fq").write_bytes(b"".join(reads[20 * cell : 20 * cell + 20]))
    sheet = write_sheet(tmp_path / "sheet.csv", [(f"c{cell}", [f"reads/{cell}.fq"]) for cell in range(1001)])
    folder = plate.count(2, "--samples", sheet, "--transcripts", "--junction-counts").folder
    assert not {"junctions.csv", "transcript_counts.csv"} & {file.name for file in folder.iterdir()}
    counts = anndata.read_h5ad(folder / "transcript_counts.h5ad").to_df()
    assert np.allclose(counts.loc["c7"], quant_in(folder / "samples/c7").NumReads)
    assert counts.sum(axis=1).mean() > 3
    assert anndata.read_h5ad(folder / "junctions.h5ad").X.sum() > 100


@pytest.mark.thorough
def test_pytximport_reads_the_files_and_gives_our_tables(studies):
    # It takes seconds to import.
    import pytximport

    folder = studies["fly"].count(2, *ALL).folder
    counts = table_in(folder, "transcript_counts.csv")
    files = [folder / "samples" / sample / "quant.sf" for sample in counts]
    genes = pd.read_csv(folder / "tx2gene.csv")
    theirs = pytximport.tximport(files, "salmon", genes, output_type="xarray", ignore_transcript_version=False)
    for ours, kind in [("counts", "counts"), ("tpm", "abundance"), ("lengths", "length")]:
        table = table_in(folder, f"estimated_gene_{ours}.csv")
        assert np.allclose(table, theirs[kind].to_pandas().loc[table.index], rtol=1e-6)
    assert (counts.s2 == quant_in(files[1].parent).NumReads).all()
    assert (table_in(folder, "transcript_tpm.csv").s2 == quant_in(files[1].parent).TPM).all()

    replicates = pytximport.tximport(
        files, "salmon", return_transcript_data=True, inferential_replicates=True, output_type="xarray"
    )["inferential_replicates"]
    assert replicates.shape == (len(counts), 3, len(files))
    assert np.allclose(replicates.sum(axis=0), counts.sum(), atol=1)
    assert np.corrcoef(replicates[:, :, 0].mean(axis=1), counts.s1)[0, 1] > 0.99
    assert replicates.std(axis=1).sum() > 0
    info = files[0].with_name("aux_info")
    assert json.loads((info / "meta_info.json").read_text())["num_valid_targets"] == len(counts)
    assert gzip.decompress((info / "bootstrap/names.tsv.gz").read_bytes()).decode().split() == list(counts.index)


def new_files_in(folder):
    patterns = ("samples/*/quant.sf", "samples/*/*.junc", "samples/*/*.bw", "samples/*/aux_info/*/*", "junction*.csv")
    files = [file for pattern in (*patterns, "transcript_*", "estimated_*") for file in folder.glob(pattern)]
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}


def test_any_ranks_and_a_kept_bam_file_give_the_same_bytes(plate, tmp_path):
    expected = new_files_in(plate.count(1, *ALL).folder)
    assert len(expected) == 5 * len(plate.samples) + 7
    limits = {"batch_bytes": 20_000, "duplicate_bucket_records": 300, "ranks_per_node": 1, "mixed_samples": 2}
    assert new_files_in(plate.count(3, *ALL, "--chunk-reads", 170, **limits).folder) == expected

    arguments = [*plate.arguments(tmp_path), "--samples", plate.sheet, "--keep-bam"]
    mpirna(2, *arguments)
    added = mpirna(2, *arguments, *ALL)
    assert new_files_in(tmp_path) == expected
    assert "align" not in {task.stage for task in read_trace(tmp_path / "trace.h5")}, added.stderr


@pytest.mark.thorough
def test_other_settings_of_the_estimate_need_no_alignments(plate, tmp_path):
    arguments = [*plate.arguments(tmp_path), "--samples", plate.sheet, "--transcripts"]
    mpirna(1, *arguments)
    both = table_in(tmp_path, "transcript_counts.csv").sum()
    mpirna(1, *arguments, "--strandedness", "forward", "--bootstraps", 2, "--length-correction", "off")
    assert "align" not in {task.stage for task in read_trace(tmp_path / "trace.h5")}
    assert np.allclose(table_in(tmp_path, "transcript_counts.csv").sum() / both, 0.5, atol=0.1)
    assert (table_in(tmp_path, "estimated_gene_lengths.csv") == 100).all(axis=None)


@pytest.mark.thorough
def test_a_molecule_counts_once(toy, plate, tmp_path):
    once = part(toy.reads, tmp_path, "once", 0, 400)
    for path in once:
        lines = path.read_text().splitlines()
        lines[::4] = [f"@r{number}_{umi_for(number)}" for number in range(400)]
        path.write_text("\n".join([*lines, ""]))
        path.with_suffix(".twice.fq").write_text(path.read_text() + path.read_text().replace("@r", "@copy"))
    sheet = write_sheet(tmp_path / "sheet.csv", [("a", once), ("b", [path.with_suffix(".twice.fq") for path in once])])
    folder = plate.count(1, "--samples", sheet, "--umi-in-name", "--transcripts", "--junction-counts").folder
    counts = table_in(folder, "transcript_counts.csv")
    assert counts.a.sum() > 200
    assert (counts.a == counts.b).all()
    junctions = table_in(folder, "junctions.csv")
    assert (junctions.b == 2 * junctions.a)[junctions.a > 0].all()


def umi_for(number):
    return "".join(np.random.default_rng(number).choice(list("ACGT"), 10))


def test_a_sample_without_reads_gets_zeros_and_an_empty_track(plate, tmp_path):
    (tmp_path / "empty.fq").touch()
    run = plate.count(2, "--reads", tmp_path / "empty.fq", "--sample", "S", *ALL, "--chimeras", "--bigwig-cpm")
    folder = run.folder / "samples/S"
    assert not quant_in(folder)[["TPM", "NumReads"]].any(axis=None)
    assert (run.folder / "junctions.csv").read_text() == "junction,S\n"
    with pyBigWig.open(str(folder / "S.bw")) as track:
        assert len(track.chroms()) == 3
        assert track.header()["sumData"] == 0
    assert "# Nreads 0\t" in (folder / "S.Chimeric.out.junction").read_text()


def test_an_annotation_without_transcripts_is_refused(toy, tmp_path):
    lines = (line.partition("transcript_id")[0] + "\n" for line in toy.gtf.read_text().splitlines())
    (tmp_path / "genes.gtf").write_text("".join(lines))
    arguments = [
        "--genome",
        toy.genome,
        "--gtf",
        tmp_path / "genes.gtf",
        "--reads",
        *toy.reads,
        "--out",
        tmp_path / "out",
    ]
    assert "no exon line on the genome names its transcript" in refusal(1, "count", *arguments, "--transcripts")
    assert not list(tmp_path.glob("out/index/*/SA"))


def test_a_bam_file_without_secondary_alignments_is_refused(plate, tmp_path):
    bam = next(plate.count(1, "--keep-bam").folder.glob("samples/*/*.bam"))
    with pysam.AlignmentFile(str(bam)) as source, pysam.AlignmentFile(str(tmp_path / "a.bam"), "wb", source) as out:
        for record in source:
            record.set_tag("NH", 2)
            if not record.is_secondary:
                out.write(record)
    message = refusal(2, *plate.arguments(tmp_path / "out"), "--bam", tmp_path / "a.bam", "--transcripts")
    assert "a.bam: its multi-mapped reads have only their primary alignment" in message
