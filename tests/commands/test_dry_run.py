import re

from tests.pipelines import mpirna, refusal


def test_a_dry_run_plans_an_index_memory_and_scratch_and_writes_nothing(toy, tmp_path):
    arguments = ["--genome", toy.genome, "--reads", *toy.reads, "--sample", "S", "--out", tmp_path / "out"]
    plan = mpirna(2, "call", *arguments, "--joint", "--memory", "4G", "--scratch", tmp_path, "--dry-run").stdout
    assert "S: the first pass, alignment, the BAM file, library QC, recalibration, calling, filtering\n" in plan
    assert "The cohort: joint genotyping, filtering\n" in plan
    assert "Index: to be built first" in plan
    assert re.search(r"at least 3\.\d GiB.* It has 4\.0 GiB, so 2 of its 2 rank\(s\) work, and 1 run GATK", plan)
    assert re.search(rf"Scratch: a node needs up to 0\.0\d+ GiB in {tmp_path}", plan)
    assert not list(tmp_path.iterdir())


def test_a_dry_run_knows_what_is_finished(toy, plate):
    def stamps(folder):
        return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}

    called, counted = toy.call(2).folder, plate.count(2).folder
    before = stamps(called), stamps(counted)
    assert (
        "  S: --min-qd changed, so redoing filtering\n  Replaces S.vcf.gz, S.vcf.gz.tbi of S\n"
        in mpirna(2, *toy.arguments(called), "--min-qd", 3, "--dry-run").stdout
    )
    assert "cell4: finished" in mpirna(2, *plate.arguments(counted), "--samples", plate.sheet, "--dry-run").stdout
    assert (stamps(called), stamps(counted)) == before


def test_a_dry_run_reads_known_sites_to_their_end(toy, tmp_path):
    (tmp_path / "known.gz").write_bytes(toy.known_sites.read_bytes()[:-60])
    arguments = [*toy.arguments(tmp_path / "out"), "--known-sites", tmp_path / "known.gz", "--dry-run"]
    assert "known.gz: the file is truncated" in refusal(2, *arguments)
