"""Damaged state is recomputed, outputs agree with one another, and the plan and the warnings say so."""

import json
import random
import re
import shutil

import pytest

from tests.clusters.results import SMALL_STEPS, SmallJobs, results_in
from tests.damage import DAMAGES
from tests.pipelines import Output, mpirna, part, refusal, run_once, run_stock, script, thorough, vcf_records
from tests.studies import Counted, write_sheet


@pytest.fixture(scope="module")
def jobs(toy):
    return SmallJobs(toy)


def finished(jobs, command, out, *options):
    shutil.copytree(run_once(jobs.toy.work, 1, *jobs.arguments(command), *options, limits=SMALL_STEPS)[0], out)
    return out


def run(jobs, command, out, *options, sheet=None, ranks=1):
    return mpirna(ranks, *jobs.arguments(command, sheet), *options, "--out", out, limits=SMALL_STEPS)


def state_of(out, sample):
    (marker,) = (
        path for path in out.glob(".mpirna/samples/*/filters.json") if f"samples/{sample}/" in path.read_text()
    )
    return marker.parent


def test_a_damaged_journal_and_marker_are_recomputed(jobs, tmp_path):
    out, rng = finished(jobs, "call", tmp_path / "out"), random.Random(1)
    DAMAGES["bit-flipped"](next(state_of(out, "a").glob("calls-*/*.journal")), rng)
    DAMAGES["bit-flipped"](state_of(out, "b") / "counts.json", rng)
    messages = run(jobs, "call", out, "--max-fs", 30.001).stderr
    assert "a: --max-fs changed, so redoing calling, filtering" in messages
    assert "b: --max-fs changed, so redoing counting, filtering" in messages
    assert results_in(out) == jobs.expected("call")


@pytest.mark.thorough
@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("command", ["call", "count"])
def test_all_kinds_of_damaged_state_and_results_are_recomputed(jobs, command, damage, tmp_path):
    options, rng = ["--joint"] if command == "call" else [], random.Random(damage)
    out = finished(jobs, command, tmp_path / "out", *options)
    rounds = [[".mpirna/counts/*"], ["samples/a/a.bam", "samples/b/b.bam.bai"]]
    if command == "call":
        rounds = [
            [".mpirna/samples/*/calls-*/*", ".mpirna/samples/*/counts.npz", "samples/*/*.g.vcf.gz", "cohort.vcf.gz"],
            [".mpirna/samples/*/pass1*", "samples/a/a.bam", "samples/b/b.recal.table", ".mpirna/cohort.json"],
            [".mpirna/samples/*/*.json"],
        ]
    for patterns in rounds:
        for path in [path for pattern in patterns for path in list(out.glob(pattern)) or pytest.fail(pattern)]:
            DAMAGES[damage](path, rng)
        run(jobs, command, out, *options, ranks=2)
        assert results_in(out) == jobs.expected(command, *options)


def test_a_journal_that_is_deleted_during_the_run_fails_it(toy, tmp_path):
    out = tmp_path / "out"
    step = script(tmp_path / "step", f'rm -f {out}/.mpirna/samples/*/calls-*/*\ncp "$1" "$2"')
    (tmp_path / "bed").write_text("chr1 0 30000")
    arguments = ["--genome", toy.genome, "--bam", toy.call(2)["bam"], "--intervals", tmp_path / "bed", "--out", out]
    message = refusal(1, "call", *arguments, "--region-step", step, limits={"shard_cost": 80, "fewest_shard_bins": 2})
    assert re.match(r"calling S: \d+ stretches of the genome were planned, but 1 gathered", message)
    assert not list(out.glob("samples/S/*.vcf.gz"))


def test_merged_outputs_that_would_disagree_are_moved_as_the_plan_says(jobs, tmp_path):
    out = finished(jobs, "call", tmp_path / "out", "--joint")
    sheet = write_sheet(tmp_path / "sheet", [("a", [jobs.folder / f"a_{mate}.fq" for mate in (0, 1)])])
    arguments = [word for word in jobs.arguments("call", sheet) if word != "--gene-counts"]
    arguments += ["--gvcf", "--out", out]
    plan = re.findall(r"^  (.*)", mpirna(0, *arguments, "--dry-run", limits=SMALL_STEPS).stdout, re.MULTILINE)
    removed = (
        "cohort.vcf.gz, cohort.vcf.gz.tbi, counts.csv, counts.h5ad, counts.summary, genes.csv, samples.csv, tpm.csv"
    )
    assert plan == [
        "a: finished by an earlier run",
        f"Replaces run.json, report.html, params.toml, qc.csv, qc.h5, multiqc, and keeps the old in {out}/previous, "
        "since they may "
        "hold what the new do not",
        f"Moves {removed} to {out}/previous, since this command does not give them.",
    ]
    before = set(results_in(out))
    messages = mpirna(0, *arguments, limits=SMALL_STEPS).stderr
    assert all(line in messages for line in plan)
    assert before - set(results_in(out)) == set(removed.split(", "))
    assert list(Counted(out, "").qc) == ["a"]
    assert list(Counted(next(out.glob("previous/*")), "").counts) == ["a", "b"]
    assert plan[-1] in (out / "report.html").read_text()


@pytest.mark.parametrize("command", ["call", thorough("count")])
def test_a_wrong_strandedness_is_flagged_everywhere_also_by_a_rerun(jobs, command, tmp_path):
    options = ["--joint"] if command == "call" else []
    out = finished(jobs, command, tmp_path / "out", *options)
    kept = [(path, path.stat().st_mtime_ns) for path in out.glob("cohort.*")]
    for _ in range(2):
        (out / "logs/mpirna.log").unlink()
        run(jobs, command, out, *options, "--strandedness", "forward")
        (warning,) = (own for own in json.loads((out / "run.json").read_text())["warnings"] if own["samples"])
        assert warning["text"].startswith("counted as forward, as the flag says, but the reads look")
        assert sorted(warning["samples"]) == sorted(Counted(out, "").qc)
        assert warning["text"] in (out / "logs/mpirna.log").read_text()
        report = (out / "report.html").read_text()
        assert f"0 failed, {len(warning['samples'])} are flagged" in report
        assert warning["message"] in report
        assert "suggests the wrong strandedness" in Counted(out, "").qc["a"]["problems"]
    assert kept == [(path, path.stat().st_mtime_ns) for path in out.glob("cohort.*")]


def test_a_warning_of_another_node_reaches_the_log_the_record_and_the_report(jobs, tmp_path):
    """STAR fails to load its index once, on the second node. It loads an index whose prefixes are this long."""
    is_second = "readlink /proc/self/fd/2 | grep -q rank1/"
    fault = f'case "$*" in *LoadAndExit*) {is_second} && mkdir {tmp_path}/once && exit 9;; esac'
    star = script(tmp_path / "STAR", f'{fault}\nexec STAR "$@"')
    build = ["--genomeFastaFiles", jobs.toy.plain_genome, "--genomeSAindexNbases", 12, "--genomeDir", "index"]
    run_stock("STAR", "--runMode", "genomeGenerate", *build, cwd=tmp_path)
    arguments = [*jobs.arguments("count"), "--star", star, "--index", tmp_path / "index", "--out", tmp_path / "out"]
    mpirna(2, *arguments, "--index-as-is", limits={"ranks_per_node": 1})
    for name in ("logs/mpirna.log", "run.json", "report.html"):
        assert "STAR failed (exit status 9) without a word. Trying once more" in (tmp_path / "out" / name).read_text()


def test_a_dry_run_knows_that_pooled_junctions_are_finished(jobs, tmp_path):
    options = ["--junctions", "pooled", "--stop-after", "align"]
    run(jobs, "call", tmp_path, *options)
    assert "  a, b: finished by an earlier run\n" in run(jobs, "call", tmp_path, *options, "--dry-run").stdout
    assert "pass 2" in Output(tmp_path, "").stages()
    sheet = write_sheet(tmp_path / "sheet", [("a", [jobs.folder / f"a_{mate}.fq" for mate in (0, 1)])])
    plan = run(jobs, "call", tmp_path, *options, "--dry-run", sheet=sheet).stdout
    assert "  a: the pool of junctions changed, so redoing alignment" in plan


def test_other_editing_sites_filter_the_cohort_again_but_do_not_genotype_it(jobs, tmp_path):
    out = finished(jobs, "call", tmp_path / "out", "--joint")
    before = vcf_records(out / "cohort.vcf.gz")
    contig, position = before[0].split()[:2]
    (tmp_path / "bed").write_text(f"{contig} {int(position) - 1} {position}")
    messages = run(jobs, "call", out, "--joint", "--editing-sites", tmp_path / "bed").stderr
    assert Output(out, "").stages() & {"filter", "call", "joint genotyping"} == {"filter"}
    after = vcf_records(out / "cohort.vcf.gz")
    assert ("RnaEditing" in after[0], after[1:]) == (True, before[1:])
    assert "The cohort: the samples changed, so redoing filtering" in messages


@pytest.mark.parametrize(("command", "options"), [("call", ["--joint"]), ("count", [])])
def test_progress_never_falls(jobs, command, options):
    messages = run_once(jobs.toy.work, 1, *jobs.arguments(command), *options, limits=SMALL_STEPS)[1]
    shares = [int(share) for share in re.findall(r"(\d+)% of the run done", messages)]
    assert (shares, len(shares) > 2, shares[-1] > 90) == (sorted(shares), True, True)


@pytest.mark.thorough
def test_a_lost_first_pass_of_a_pool_leaves_the_finished_cohort(jobs, tmp_path):
    options = ["--joint", "--junctions", "pooled"]
    run(jobs, "call", tmp_path, *options)
    before = results_in(tmp_path)
    (state_of(tmp_path, "a") / "junctions.json").unlink()
    run(jobs, "call", tmp_path, *options)
    assert results_in(tmp_path) == before
    assert "cohort.vcf.gz" in before


@pytest.mark.parametrize(("name", "text"), [(".mpirna/command", "cou"), ("run.json", "")])
def test_a_damaged_sign_of_the_command_does_not_lock_the_folder(jobs, name, text, tmp_path):
    out = finished(jobs, "count", tmp_path / "out")
    (out / name).write_text(text)
    assert "finished by an earlier run" in run(jobs, "count", out, "--dry-run", ranks=0).stdout
    assert "it is not from 'mpirna call'" in refusal(0, *jobs.arguments("call"), "--out", out)


def test_an_earlier_result_that_is_now_the_input_is_not_removed(toy, tmp_path):
    arguments = ["count", "--genome", toy.genome, "--gtf", toy.gtf, "--sample", "a", "--out", tmp_path / "out"]
    mpirna(0, *arguments, "--index", toy.index, "--reads", *part(toy.reads, tmp_path, "a", 0, 300), "--keep-bam")
    before = (bam := tmp_path / "out/samples/a/a.bam").read_bytes()
    mpirna(0, *arguments, "--bam", bam)
    assert "a.bam: this run reads it, and would write" in refusal(0, *arguments, "--bam", bam, "--keep-bam")
    assert bam.read_bytes() == before
    assert bam.with_suffix(".bam.bai").exists()


@pytest.mark.parametrize("name", ["cohort.vcf.gz", "counts.csv", "samples/a/a.bam", "logs/star.log", "multiqc"])
def test_a_result_that_would_land_on_a_file_of_the_users_is_refused_before_any_work(jobs, name, tmp_path):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("mine")
    arguments = [word for word in jobs.arguments("call") if word not in ("--index", jobs.toy.index)]
    assert refusal(0, *arguments, "--joint", "--force", "--out", tmp_path).startswith(f"{tmp_path / name}: ")
    assert (tmp_path / name).read_text() == "mine"
    assert not list(tmp_path.glob("index/star-*"))


def test_a_changed_flag_keeps_nothing_and_a_failed_or_killed_rerun_keeps_the_calls(jobs, tmp_path):
    out = finished(jobs, "call", tmp_path / "out")
    run(jobs, "call", out, "--min-qd", 25)
    assert not (out / "previous").exists()
    calls = {name: (out / f"samples/{name}/{name}.vcf.gz").read_bytes() for name in "ab"}

    # The step's parent is the launcher, and that one's the rank.
    kill = "kill -9 $(ps -o ppid= -p $PPID)"
    for fault in (kill, "exit 3"):
        step = script(tmp_path / "step", fault)
        arguments = [*jobs.arguments("call"), "--max-intron", 700, "--region-step", step, "--out", out]
        assert mpirna(0, *arguments, check=False, limits=SMALL_STEPS | {"beat_seconds": 0.2}).returncode
    for name, content in calls.items():
        assert [path.read_bytes() for path in out.glob(f"[!.]*/**/{name}.vcf.gz")] == [content]
    assert not (out / "samples/a/a.vcf.gz").exists(), "it would not agree with the new BAM file"


def test_results_without_their_state_are_still_known_by_the_record_of_their_run(jobs, tmp_path):
    out = finished(jobs, "count", tmp_path / "out")
    shutil.rmtree(out / ".mpirna")
    run(jobs, "count", out)
    assert results_in(out) == jobs.expected("count")
