"""BAM and CRAM files in place of reads."""

import shutil

import pysam
import pytest

from benchmarks.native_steps import sam_lines
from tests.genomics.awkward_reads import merge_soft_clips
from tests.genomics.stock_run import StockRun
from tests.once import made_once
from tests.pipelines import (
    Dataset,
    Output,
    assert_concordant,
    assert_same_records,
    bam_records,
    metrics_rows,
    mpirna,
    refusal,
    run_once,
    run_stock,
    thorough,
    vcf_records,
)
from tests.studies import PATH, Counted, rows_of

SMALL_PIECES = {"span_bytes": 50_000, "batch_bytes": 400_000}


def test_our_own_bam_gives_the_run_that_wrote_it(toy):
    first = toy.call(2)
    again = toy.call(3, "--bam", first["bam"], **SMALL_PIECES, ranks_per_node=2)
    assert_same_records(again, first, ["duplicates.txt", "recal.table"])
    assert {"pass 1", "load index"}.isdisjoint(again.stages())


@pytest.fixture(scope="module")
def fly(public_data):
    """The BAM files were aligned to the whole fly. Their reference here is the test genome, filled up with N."""
    source, bam = public_data["fly"], public_data.root / "fly/sample1.paired.bam"

    def fill(folder):
        with pysam.FastaFile(str(source.plain_genome)) as fasta, pysam.AlignmentFile(str(bam)) as header:
            known = {name: fasta[name] for name in fasta.references}
            contigs = zip(header.references, header.lengths, strict=True)
            (folder / "whole.fa").write_text(
                "".join(f">{n}\n{known.get(n, '').ljust(size, 'N')}\n" for n, size in contigs)
            )
        (folder / "real.bed").write_text("".join(f"{name}\t0\t{len(bases)}\n" for name, bases in known.items()))
        for name in ("paired", "single"):
            (folder / f"{name}.bam").symlink_to(bam.with_name(f"sample1.{name}.bam"))
        run_stock("samtools", "sort", "-n", "-o", "by-name.bam", bam, cwd=folder)
        run_stock(
            "samtools",
            "view",
            "-C",
            "-T",
            "whole.fa",
            "--output-fmt-option=seqs_per_slice=3000",
            "-o",
            "c.cram",
            bam,
            cwd=folder,
        )
        rows = [f"{name},{name}.bam," for name in ("paired", "single", "by-name")]
        (folder / "sheet.csv").write_text("\n".join(["sample,bam,cram", *rows, "cram,,c.cram"]))

    folder = made_once(source.work / "whole", fill)
    return Dataset(folder, source.gatk, folder / "whole.fa", source.gtf, [])


@pytest.mark.parametrize("name", ["paired", "single", "by-name", "cram"])
@pytest.mark.thorough
def test_hisat2_files_agree_with_the_stock_tools(fly, name):
    options = ["--genome", fly.genome, "--samples", fly.work / "sheet.csv", "--intervals", fly.work / "real.bed"]
    ours = Output(*run_once(fly.work, 2, "call", *options, limits=SMALL_PIECES), name)

    def sort_and_label(folder):
        given = fly.work / ("c.cram" if name == "cram" else f"{name}.bam")
        step = ["sort"] if name == "by-name" else ["view", "-b", "-T", fly.genome]
        run_stock("samtools", *step, "-o", folder / "sorted.bam", given)
        group = f"ID:{name}\tSM:{name}\tLB:{name}\tPL:ILLUMINA"
        run_stock("samtools", "addreplacerg", "-r", group, "-o", "in.bam", "sorted.bam", cwd=folder)

    bam = made_once(fly.work / f"labelled-{name}", sort_and_label) / "in.bam"
    theirs = fly.serial_run(bam, index="none", HAPLOTYPECALLER_ARGS=f"-L {fly.work / 'real.bed'}")
    for copy in ("by-name", "cram") * (name == "paired"):
        assert [line.split()[:5] for line in vcf_records(ours.of(copy)["vcf.gz"])] == [
            line.split()[:5] for line in vcf_records(ours["vcf.gz"])
        ]
    order = sorted if name == "by-name" else list  # samtools breaks ties by strand
    assert order(bam_records(ours["bam"])) == order(bam_records(theirs / "marked.bam"))
    assert metrics_rows(ours["duplicates.txt"]) == metrics_rows(theirs / "duplicates.txt")
    assert_concordant(theirs / "calls.vcf.gz", ours["vcf.gz"])


@pytest.mark.parametrize("counter", ["featurecounts", thorough("htseq")])
def test_count_takes_them_too(fly, counter, tmp_path):
    options = ["--genome", fly.genome, "--gtf", fly.gtf, "--samples", fly.work / "sheet.csv", "--counter", counter]
    ours = Counted(*run_once(fly.work, 2, "count", *options, limits=SMALL_PIECES | {"wave_bytes": 600_000}, PATH=PATH))
    for name, same in [("by-name", ["paired", "by-name", "cram"]), ("single", ["single"])]:
        bam, pairs = fly.work / f"{name}.bam", ["-p", "--countReadPairs"] * (name != "single")
        if counter == "featurecounts":
            run_stock("featureCounts", *pairs, "-a", fly.gtf, "-o", tmp_path / "out", bam)
        else:
            run_stock("htseq-count", "-s", "no", "-c", tmp_path / "out.tsv", bam, fly.gtf, PATH=PATH)
        rows = (
            rows_of(tmp_path / "out", "\t")[2:]
            if counter == "featurecounts"
            else rows_of(tmp_path / "out.tsv", "\t")[:-5]
        )
        for sample in same:
            assert ours.counts[sample] == {row[0]: int(row[-1]) for row in rows}
            assert (ours.qc[sample]["input_reads"], ours.qc[sample]["strandedness_source"]) == ("10100", "inferred")


@pytest.mark.thorough
@pytest.mark.parametrize("engine", ["native", "gatk"])
def test_orphans_secondaries_far_mates_and_old_flags_go_as_in_the_stock_tools(gatk, shared_folder, engine, tmp_path):
    folder = made_once(shared_folder / "awkward", lambda out: StockRun(gatk, out, 3, 200, with_mate_cigars=False))
    given = [(int(record[1]), record[6]) for record in bam_records(folder / "sorted.bam")]
    assert all(any(flag & bit for flag, _ in given) for bit in (0x4, 0x100, 0x400, 0x800))
    assert any(mate_contig not in "=*" for _, mate_contig in given)
    (tmp_path / "nowhere.bed").write_text("one\t0\t1\n")
    options = ["--genome", folder / "given.fa", "--bam", folder / "sorted.bam", "--sample", "S", "--prepare", engine]
    options += ["--known-sites", folder / "known.vcf", "--keep-recalibrated", "--intervals", tmp_path / "nowhere.bed"]
    mpirna(2, "call", *options, "--out", tmp_path, limits=SMALL_PIECES)
    ours = Output(tmp_path, "")
    assert bam_records(ours["bam"]) == bam_records(folder / "marked.bam")
    assert metrics_rows(ours["duplicates.txt"]) == metrics_rows(folder / "duplicates.txt")
    assert ours["recal.table"].read_text() == (folder / "recal.table").read_text()
    mine, theirs = (
        sam_lines(bam, with_spliced=False) for bam in (ours["recalibrated.bam"], folder / "recalibrated.bam")
    )
    assert sorted(map(merge_soft_clips, mine)) == sorted(map(merge_soft_clips, theirs))
    assert vcf_records(ours["vcf.gz"]) == []


@pytest.mark.thorough
def test_stars_own_sorted_file_with_mapq_255_and_phred_64_gives_the_calls_of_the_reads(toy, tmp_path):
    sorted_bam = str(toy.serial / "Aligned.sortedByCoord.out.bam")
    with (
        pysam.AlignmentFile(sorted_bam) as bam,
        pysam.AlignmentFile(str(tmp_path / "in.bam"), "wb", template=bam) as out,
    ):
        for record in bam:
            record.mapping_quality = 255 if record.mapping_quality == 60 else record.mapping_quality
            record.query_qualities = [quality + 31 for quality in record.query_qualities]
            out.write(record)
    ours = toy.call(2, "--bam", tmp_path / "in.bam")
    assert "the qualities are Phred+64" in ours.messages
    assert vcf_records(ours["vcf.gz"]) == vcf_records(toy.call(2)["vcf.gz"])


def test_a_file_for_another_reference_is_refused_by_its_contig(public_data, tmp_path):
    data, bam = public_data["gm12878"], public_data.root / "gm12878/ENCSR000COQ2.star252b.bam"
    message = refusal(2, "call", "--genome", data.genome, "--bam", bam, "--out", tmp_path)
    assert "contig chr22 has 51,304,566 bases there, but 22,000,000 in the genome" in message


def test_other_bad_files_are_refused_with_the_cause(toy, tmp_path):
    bam, whole = toy.serial / "marked.bam", (toy.serial / "marked.bam").read_bytes()
    shutil.copy(toy.serial / "split.bam", tmp_path)
    run_stock("sh", "-c", "samtools reheader -P -c 'grep -v ^@PG' split.bam > hidden.bam", cwd=tmp_path)
    (tmp_path / "cut.bam").write_bytes(whole[:-5000])
    (tmp_path / "flipped.bam").write_bytes(whole[:-5000] + bytes(10) + whole[-4990:])
    (tmp_path / "other.fa").write_text(toy.genome.read_text().replace("ACGT", "AGCT"))
    run_stock("samtools", "view", "-C", "-T", "other.fa", "-o", "other.cram", bam, cwd=tmp_path)
    run_stock("samtools", "view", "-h", "-o", "text.sam", bam, cwd=tmp_path)
    (tmp_path / "cut.cram").write_bytes((tmp_path / "other.cram").read_bytes()[:-38])
    causes = {
        "split.bam": "already split at introns",
        "hidden.bam": "already split at introns",
        "cut.bam": "truncated or damaged",
        "flipped.bam": "truncated or damaged",
        "other.cram": "other bases than those of --genome",
        "cut.cram": "truncated or damaged",
        "text.sam": "not a BAM or CRAM file",
    }
    (tmp_path / "sheet").write_text("sample,bam\n" + "".join(f"{name},{name}\n" for name in causes))
    options = ["--genome", toy.genome, "--samples", tmp_path / "sheet", "--keep-going", "--out", tmp_path / "out"]
    assert "7 of the samples failed" in refusal(2, "call", *options, limits=SMALL_PIECES)
    qc = Counted(tmp_path / "out", "").qc
    assert {name: cause for name, cause in causes.items() if cause in qc[name]["error"]} == causes
