"""What `mpirna count` takes beside plain samples, and what it does with bad ones."""

import gzip
import os
import shutil
import subprocess
import sys

import anndata
import numpy as np
import pytest

from mpirna.genomics.strandedness import STRANDS
from mpirna.simulation.individual import random_bases
from mpirna.tools.node import shared_memory
from tests.pipelines import ROOT, lines_of, mpirna, part, script, vcf_records
from tests.studies import PATH, Counted, write_sheet


def failure(study, folder, *options, status=1):
    segments = shared_memory.segments()
    result = mpirna(2, *study.arguments(folder / "out"), "--scratch", folder / "scratch", *options, check=False)
    assert (result.returncode, result.stderr.count("mpirna: error:")) == (status, 1), result.stderr
    assert not [*(folder / "scratch").glob("*"), *(folder / "out").glob(".mpirna/staging*")]
    assert shared_memory.segments() == segments
    return result.stderr.partition("mpirna: error: ")[2]


def test_lanes_layouts_empty_cells_and_awkward_names_in_one_sheet(plate, tmp_path):
    one, two, three, _ = plate.samples.values()
    (tmp_path / "empty.fq.gz").write_bytes(gzip.compress(b""))
    lanes = [
        [path.name for path in part(one, tmp_path, f"lane{n}", *span)] for n, span in enumerate([(0, 307), (307, 9999)])
    ]
    rows = [
        ("=é, 'x'", lanes[0], "", "A1"),
        ("single", two[:1], "Unstranded", "B/2"),
        ("=é, 'x'", lanes[1], "", "A2"),
        ("empty", ["empty.fq.gz"], "", ""),
        ("few", part(three, tmp_path, "few", 0, 20), "auto", "007"),
        ("three", three, "", ""),
    ]
    sheet = write_sheet(tmp_path / "sheet.csv", rows, ["sample", "fastq_1", "fastq_2", "strandedness", "well/row"])
    ours = plate.count(3, "--samples", sheet, "--chunk-reads", 200, "--keep-bam")
    assert list(ours.counts) == ["'=é, 'x'", "single", "empty", "few", "three"]
    assert ours.counts["'=é, 'x'"] == plate.serial(one).counts
    assert ours.counts["single"] == plate.serial(two[:1]).counts
    assert set(ours.counts["empty"].values()) == {0}
    assert "Warning: empty: no reads, and so a column of zeros" in ours.messages
    obs = anndata.read_h5ad(ours.folder / "counts.h5ad").obs
    assert obs["well_row"].to_dict() == {"=é, 'x'": "A1;A2", "single": "B/2", "empty": "", "few": "007", "three": ""}
    assert list(obs["strandedness_source"]) == ["inferred", "sheet", "consensus", "consensus", "inferred"]
    assert sorted(bam.name for bam in ours.folder.glob("samples/*/*.bam")) == sorted(f"{n}.bam" for n in obs.index)


def test_a_counters_own_arguments_choose_feature_attribute_and_rules(plate):
    arguments, reads = "-g transcript_id -O --minOverlap 150", plate.samples["cell1"]
    ours = plate.count(0, "--reads", *reads, "--featurecounts-args", arguments).counts["cell1"]
    assert ours == plate.serial(reads, FEATURECOUNTS_ARGS=arguments).counts
    assert 0 < sum(ours.values()) < sum(plate.serial(reads).counts.values())


def test_many_cells_share_calls_and_counted_ones_leave_scratch(plate, tmp_path):
    reads = plate.samples["cell1"]
    cells = [part(reads, tmp_path, f"c{n}", 3 * n, 3 * n + 3) for n in range(150)]
    (tmp_path / "manifest").write_text("".join(f"{one.name}\t{two.name}\n" for one, two in cells))
    seen = f'[ "$1" = -v ] || find {tmp_path}/scratch -name "*.bam" | wc -l >>{tmp_path}/calls'
    spy = script(tmp_path / "spy", f'{seen}\nexec featureCounts "$@"')
    options = ["--featurecounts", spy, "--scratch", tmp_path / "scratch"]
    ours = plate.count(0, "--samples", tmp_path / "manifest", *options)
    together = {gene: sum(cell[gene] for cell in ours.counts.values()) for gene in ours.counts["c0_0"]}
    assert together == plate.serial(part(reads, tmp_path, "all", 0, 450)).counts
    assert (tmp_path / "calls").read_text().split() == [files for files in ("150", "86", "22") for _ in STRANDS]


def test_spike_ins_become_genes_and_an_index_without_them_is_refused(plate, tmp_path):
    rng = np.random.default_rng(3)
    spikes = {name: random_bases(600, rng).tobytes().decode() for name in ("ERCC-1", "GFP")}
    fasta, gtf, reads = tmp_path / "spikes.fa", tmp_path / "genes.gtf", tmp_path / "reads.fq"
    fasta.write_text("".join(f">{name}\n{bases}\n" for name, bases in spikes.items()))
    described = 'GFP\t.\texon\t1\t300\t.\t+\t.\tgene_id "green"; transcript_id "green";\n'
    gtf.write_text(plate.gtf.read_text() + described)
    made = [f"@r\n{bases[at : at + 60]}\n+\n{'5' * 60}\n" for bases in spikes.values() for at in (0, 100, 400)]
    reads.write_bytes(b"".join(lines_of(plate.samples["cell1"][0])[:400]) + "".join(made).encode())
    options = ["--gtf", gtf, "--extra-fasta", fasta, "--reads", reads, "--mito-contigs", "chr3"]
    assert "is missing in the index but ERCC-1 (600 bases) in the genome" in failure(plate, tmp_path, *options)
    options += ["--genome", plate.data.genome, "--out", tmp_path / "out", "--counter", "star"]
    ours = Counted(tmp_path / "out", mpirna(2, "count", *options).stderr)
    assert list(ours.counts["reads"].items())[-2:] == [("green", 2), ("ERCC-1", 3)]
    qc = ours.qc["reads"]
    assert float(qc["spike_in_share"]) == pytest.approx(6 / int(qc["uniquely_mapped"]), rel=1e-5)
    assert 0 < float(qc["mito_share"]) < 1


@pytest.mark.parametrize("tool", ["fastp", "cutadapt"])
def test_example_scripts_give_the_counts_of_running_them_on_whole_files(studies, tool, tmp_path):
    study, example = studies["fly"], ROOT / f"examples/preprocess/{tool}.sh"
    files = part(study.samples["s1"], tmp_path, "whole", 0, 20_000)
    subprocess.run([example, *files], cwd=tmp_path, env=os.environ | {"PATH": PATH}, check=True, capture_output=True)
    mates = [file.read_text().splitlines(keepends=True) for file in files]
    mates = [{lines[at].split()[0]: "".join(lines[at : at + 4]) for at in range(0, len(lines), 4)} for lines in mates]
    kept = [name for name in mates[0] if name in mates[1]]
    for file, records in zip(files, mates, strict=True):
        file.write_text("".join(records[name] for name in kept))
    ours = study.count(2, "--reads", *study.samples["s1"], "--preprocess", example, "--chunk-reads", 2600)
    assert ours.counts["sample1"] == study.serial(files).counts
    assert int(ours.qc["sample1"]["dropped_reads"]) == int(ours.qc["sample1"]["input_reads"]) - len(kept) > 0


def test_call_takes_a_script_too(toy, tmp_path):
    """Each pair comes with a junk pair, of which the script drops one mate."""
    reads = [tmp_path / f"{mate}.fq" for mate in (1, 2)]
    for path, lines in zip(reads, map(lines_of, toy.reads), strict=True):
        records = (b"".join(lines[at : at + 4]) for at in range(0, len(lines), 4))
        path.write_bytes(b"".join(record + b"@junk" + record[1:] for record in records))
    drop = script(tmp_path / "drop", 'sed -i "/^@junk/,+3d" "$2"')
    options = ["--reads", *reads, "--sample", "S", "--preprocess", drop, "--chunk-reads", 3001]
    assert "left 8,000 reads" in mpirna(2, "call", *toy.reference, *options, "--out", tmp_path / "out").stderr
    assert vcf_records(tmp_path / "out/samples/S/S.vcf.gz") == vcf_records(toy.call(2)["vcf.gz"])


@pytest.mark.thorough
def test_the_plug_in_example_installs_and_gives_its_tools_serial_counts(plate, tmp_path):
    source = shutil.copytree(ROOT / "examples/subread-aligner", tmp_path / "source")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--target", tmp_path / "site", source], check=True)
    reads, out = plate.samples["cell2"], tmp_path / "out"
    options = ["--genome", plate.data.genome, "--gtf", plate.gtf, "--samples", plate.sheet, "--out", out]
    options += ["--aligner", "subread", "--subread-args", "-M 1", "--chunk-reads", 100]
    ours = Counted(out, mpirna(2, "count", *options, PYTHONPATH=str(tmp_path / "site")).stderr)
    (index,) = out.glob("index/subread-*")
    align = ["subread-align", "-t", "0", "-M", "1", "-i", index / "genome", "-r", reads[0], "-R", reads[1], "-o", "bam"]
    for command in (align, ["featureCounts", "-p", "--countReadPairs", "-a", plate.gtf, "-o", "counts", "bam"]):
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    rows = [line.split("\t") for line in (tmp_path / "counts").read_text().splitlines()[2:]]
    assert ours.counts["cell2"] == {row[0]: int(row[-1]) for row in rows}
    assert sum(ours.counts["cell2"].values()) > 100
    assert (source / "mpirna_subread.py").read_text() in (ROOT / "docs/plugins.md").read_text()


def test_all_problems_come_in_one_list(plate, tmp_path):
    sheet = write_sheet(tmp_path / "sheet.csv", [("a", ["gone_1.fq", "gone_2.fq"]), ("b/c", plate.samples["cell1"])])
    message = failure(plate, tmp_path, "--samples", sheet, "--aligner", "bwa", "--featurecounts-args", "-g symbol")
    assert "5 problems" in message
    for cause in [
        "no such aligner",
        "line 3: the name 'b/c'",
        "gone_1.fq: No such",
        "gone_2.fq",
        "no attribute symbol",
    ]:
        assert cause in message


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        (["--featurecounts-args", "-t CDS"], 1, "no line has the feature type CDS"),
        (["--featurecounts-args", "--no-such-thing"], 1, "featureCounts failed"),
        (["--aligner", "hisat2", "--counter", "star"], 2, "--counter star needs --aligner star"),
        (["--aligner", "hisat2"], 1, "not a HISAT2 index"),
        (["--mito-contigs", "chrM"], 1, "the genome has no contig chrM"),
    ],
)
def test_refusals_before_any_alignment(plate, tmp_path, options, status, cause):
    assert cause in failure(plate, tmp_path, "--samples", plate.sheet, *options, status=status)
    assert not any("align" in log.read_text() for log in tmp_path.glob("out/logs/mpirna.log"))


def test_a_bad_sample_stops_the_run_or_with_keep_going_only_itself(plate, tmp_path):
    good, other = plate.samples["cell1"], plate.samples["cell2"]
    late = [tmp_path / f"late{mate}.gz" for mate in (1, 2)]
    late[0].write_bytes(other[0].read_bytes() * 40)
    late[1].write_bytes((other[1].read_bytes() * 40)[:-500])
    (tmp_path / "early.fq").write_text("no reads here\n")
    (tmp_path / "upsetting.fq").write_text("@upsetting\nACGT\n+\n5555\n")
    picky = script(tmp_path / "picky", 'if grep -q upsetting "$1"; then echo "I give up"; exit 3; fi')
    samples = {"late": late, "good": good, "early": ["early.fq"], "upsetting": ["upsetting.fq"]}
    causes = {
        "late": "late2.gz: the file is truncated",
        "early": "record 1: it does not start",
        "upsetting": "I give up",
    }
    options = ["--samples", tmp_path / "sheet.csv", "--preprocess", picky, "--chunk-reads", 3000]
    for name, cause in causes.items():
        write_sheet(tmp_path / "sheet.csv", [(name, samples[name]), ("good", good)])
        message = failure(plate, tmp_path, *options)
        assert message.startswith(f"sample {name}: ")
        assert cause in message
        assert not (tmp_path / "out/counts.csv").exists()

    write_sheet(tmp_path / "sheet.csv", samples.items())
    ours = Counted(tmp_path / "out", failure(plate, tmp_path, *options, "--keep-going", "--keep-bam"))
    assert "3 of the samples failed" in ours.messages
    assert ours.counts == {"good": plate.serial(good).counts}
    assert [folder.name for folder in (ours.folder / "samples").iterdir()] == ["good"]
    assert list(anndata.read_h5ad(ours.folder / "counts.h5ad").obs_names) == ["good"]
    for name, cause in causes.items():
        assert (ours.qc[name]["status"], ours.qc[name]["input_reads"]) == ("failed", "")
        assert cause in ours.qc[name]["error"]


def test_reads_that_share_a_name_are_counted_apart_on_any_ranks(plate, tmp_path):
    """featureCounts would take two lone mates of one name for a pair."""
    reads = plate.data.reads
    for mate, path in enumerate(reads):
        (tmp_path / f"twice_{mate}.gz").write_bytes(path.read_bytes() * 2)
    ours = plate.count(2, "--reads", tmp_path / "twice_0.gz", tmp_path / "twice_1.gz", "--sample", "S").counts["S"]
    assert ours == {gene: 2 * count for gene, count in plate.serial(reads).counts.items()}
