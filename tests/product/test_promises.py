"""What the first release stored goes on under today's code, and its command lines and plug-ins still work."""

import ast
import hashlib
import importlib
import inspect
import json
import re
from collections import Counter

import pytest

from mpirna import open as open_results
from mpirna.cli.main import main
from mpirna.errors import UsageError
from mpirna.report.trace import read_trace
from tests.clusters.results import SMALL_STEPS, SmallJobs, results_in
from tests.pipelines import Output, mpirna, refusal, run_once, thorough, vcf_records
from tests.product.release import (
    COMMIT,
    LAST_COMMIT_THAT_THINNED,
    Release,
    install_plugins,
    released_flags,
    released_text,
)
from tests.studies import PATH, Counted, rows_of, write_sheet

# Joint genotyping gets several regions, and a killed job's folder is soon seen to be free.
LIMITS = SMALL_STEPS | {"joint_calls": 3, "beat_seconds": 0.3}
OPTIONS = {"call": ["--joint"], "count": []}
ALIGNING = {"call": {"pass 1", "pass 2"}, "count": {"align first reads", "align"}}
SHARDS, REGIONS, INDEXING = "call", "joint genotyping", "build index"
SHARDS_OF_B = f"samples/{hashlib.sha256(b'b').hexdigest()[:16]}/calls-*"
NEEDS = {
    ("call", "--strandedness"): ["--gene-counts"],
    ("call", "--featurecounts-args"): ["--gene-counts"],
    ("call", "--baserecalibrator-args"): ["--known-sites", "known.vcf"],
    ("call", "--applybqsr-args"): ["--known-sites", "known.vcf"],
    ("call", "--combinegvcfs-args"): ["--joint"],
    ("call", "--genotypegvcfs-args"): ["--gvcf"],
    ("count", "--hisat2-args"): ["--aligner", "hisat2"],
    ("count", "--htseq-args"): ["--counter", "htseq"],
}


@pytest.fixture(scope="module")
def jobs(toy):
    return SmallJobs(toy)


@pytest.fixture(scope="module")
def release(pytestconfig):
    return Release.built_in(pytestconfig.cache.mkdir("release"))


def arguments_of(jobs, command):
    return [*jobs.arguments(command), *OPTIONS[command]]


def undisturbed(jobs, command):
    return run_once(jobs.toy.work, 1, *arguments_of(jobs, command), limits=LIMITS)[0]


def tasks_by_stage(out):
    return Counter(task.stage for task in read_trace(out / "trace.h5"))


def reads_aligned(out, command):
    return sum(task.size for task in read_trace(out / "trace.h5") if task.stage in ALIGNING[command])


def go_on(jobs, command, out):
    """Today's code, on another number of ranks than the release had, must end as an undisturbed run does."""
    whole = undisturbed(jobs, command)
    assert reads_aligned(whole, command) > 0, "the stages that align have other names now"
    mpirna(2, *arguments_of(jobs, command), "--out", out, limits=LIMITS)
    assert comparable_results(out) == comparable_results(whole)


def comparable_results(out):
    """The release's samples lack some of library QC, had GATK's PairHMM, and did not note their UMIs."""
    samples = json.loads((out / "run.json").read_text())["samples"]
    for facts in samples.values():
        facts.get("calls", {}).pop("pair_hmm", None)
        facts.pop("umis", None)
    results = {name: digest for name, digest in results_in(out).items() if not name.startswith("multiqc/")}
    return results | {"qc.csv": released_columns(out), "qc.h5": None, "run.json": samples}


def released_columns(out):
    """The releases took the evidence for strandedness from the first reads alone."""
    header, *rows = rows_of(out / "qc.csv")
    names = set(header[: header.index("error") + 1]) - {"forward_reads", "reverse_reads"}
    return [{name: cell for name, cell in zip(header, row, strict=True) if name in names} for row in rows]


def assert_opens_as_todays(out, todays):
    old, new = map(open_results, (out, todays))
    assert old.qc.input_reads.to_dict() == new.qc.input_reads.to_dict() != {}
    assert old.counts.to_df().equals(new.counts.to_df())
    assert {name: files.keys() for name, files in old.files.items()} == {
        name: files.keys() for name, files in new.files.items()
    }
    assert {name: calls.POS.tolist() for name, calls in old.calls.items()} == {
        name: calls.POS.tolist() for name, calls in new.calls.items()
    }


def count_one_sample(jobs, out, *options):
    reference = ["--genome", jobs.toy.genome, "--gtf", jobs.toy.gtf]
    return ["count", *reference, "--reads", jobs.folder / "b_0.fq", jobs.folder / "b_1.fq", "--out", out, *options]


def command_line(command, flag):
    """With what else the command and the flag need."""
    words = {"report": ["out"], "index": ["--genome", "genome.fa", "--out", "out"]}.get(command, [])
    if command in ("call", "count"):
        out = "s3://bucket/out" if "--work-dir" in flag else "out"
        reads = [] if {"--bam", "--samples", "--reads"} & set(flag) else ["--reads", "reads.fq"]
        words = ["--genome", "genome.fa", "--gtf", "genes.gtf", "--out", out, *reads]
    return [command, *words, *NEEDS.get((command, *flag[:1]), []), *flag]


def test_every_released_command_and_flag_parses():
    """A command line is refused for its unknown words only once all the others have been understood."""
    uses, refused = released_flags(), {}
    assert len(uses) == 10
    for command, flags in uses.items():
        for flag in [[], *flags]:
            with pytest.raises(UsageError) as error:
                main([*command_line(command, flag), "--unknown=1"])
            if not str(error.value).startswith("unrecognized arguments: --unknown=1. "):
                refused[command, *flag] = str(error.value)
    assert refused == {}
    assert re.fullmatch(r"mpirna \d\S*\n", mpirna(0, "--debug", "--version").stdout)


@pytest.mark.parametrize(
    ("module", "name"),
    [("aligner", "Aligner"), ("counter", "Counter"), ("counter", "CounterCall"), ("counter", "Counts")],
)
def test_the_classes_for_plug_ins_keep_their_members(module, name):
    """A plug-in overrides their methods, so today's code must call them with the same arguments."""
    today = getattr(importlib.import_module(f"mpirna.tools.{module}"), name)
    bases = {"Aligner": ["Tool"], "Counter": ["Tool", "BaseCounter"]}.get(name, [])
    source = ast.parse(released_text(f"mpirna/tools/{module}.py") + released_text("mpirna/tools/plugins.py"))
    members = [member for node in source.body if getattr(node, "name", "") in (name, *bases) for member in node.body]
    attributes = {member.target.id for member in members if isinstance(member, ast.AnnAssign)}
    assert attributes
    assert attributes <= {*dir(today), *(field for base in today.__mro__ for field in inspect.get_annotations(base))}
    methods = [member for member in members if isinstance(member, ast.FunctionDef)]
    for method in (method for method in methods if not re.match("_[a-z]", method.name)):
        if inspect.isfunction(function := getattr(today, method.name)):
            assert inspect.getfullargspec(function).args == [each.arg for each in method.args.args], method.name


def test_the_released_plug_ins_are_found_with_their_flags_and_refusals(jobs, tmp_path):
    plugins = {"PYTHONPATH": str(install_plugins(tmp_path / "site"))}
    arguments = count_one_sample(jobs, tmp_path / "out", "--aligner", "subread", "--counter", "copy", "--dry-run")
    done = mpirna(0, *arguments, "--subread", "subread-align", "--subread-args", "-M 1", **plugins)
    assert re.search(r"subread\S* \d+\.\d+", done.stdout + done.stderr)
    assert "--strandedness sets it" in refusal(0, *arguments, "--copy-args", "-s no", status=2, **plugins)


@pytest.mark.thorough
def test_the_flags_that_are_tried_are_all_that_the_release_had(release):
    for command, uses in released_flags().items():
        flags = set(re.findall(r"^  (--[\w-]+)", release.run(command, "--help").stdout, re.MULTILINE))
        assert flags == {flag for flag, *_ in uses}, command


@pytest.mark.thorough
def test_the_released_plug_ins_count_as_they_did(release, jobs, tmp_path):
    plugins = install_plugins(tmp_path / "site")
    options = ["--aligner", "subread", "--counter", "copy", "--index-cache", tmp_path / "indexes"]
    release.run(*count_one_sample(jobs, tmp_path / "then", *options), plugins=plugins)
    mpirna(2, *count_one_sample(jobs, tmp_path / "now", *options), PYTHONPATH=str(plugins))
    then, now = ((tmp_path / run / "counts.csv").read_text() for run in ("then", "now"))
    assert now == then
    assert sum(int(row.split(",")[1]) for row in now.splitlines()[1:]) > 100
    assert INDEXING not in tasks_by_stage(tmp_path / "now")


@pytest.mark.thorough
@pytest.mark.parametrize("aligner", ["star", "hisat2"])
def test_the_releases_cached_index_is_found_again(release, jobs, aligner, tmp_path):
    options = ["--aligner", aligner, "--index-cache", tmp_path / "indexes"]
    release.run(*count_one_sample(jobs, tmp_path / "then", *options))
    built = {path: path.stat().st_mtime_ns for path in tmp_path.glob(f"indexes/{aligner}-*/*")}
    mpirna(0, *count_one_sample(jobs, tmp_path / "now", *options))
    assert {path: path.stat().st_mtime_ns for path in tmp_path.glob(f"indexes/{aligner}-*/*")} == built != {}
    assert (tmp_path / "now/counts.csv").read_text() == (tmp_path / "then/counts.csv").read_text()


@pytest.mark.thorough
@pytest.mark.parametrize("command", ["call", "count"])
def test_a_finished_folder_gives_its_report_and_is_not_redone(release, jobs, command, tmp_path):
    release.run(*arguments_of(jobs, command), "--out", tmp_path, limits=LIMITS)
    (tmp_path / "report.html").unlink()
    mpirna(0, "report", tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert page.endswith("</html>")
    assert all(stage in page for stage in ALIGNING[command])
    assert_opens_as_todays(tmp_path, undisturbed(jobs, command))

    go_on(jobs, command, tmp_path)
    assert not tasks_by_stage(tmp_path).keys() & {*ALIGNING[command], SHARDS, REGIONS}


@pytest.mark.thorough
@pytest.mark.parametrize("commit", [COMMIT, LAST_COMMIT_THAT_THINNED])
def test_thinned_calls_are_made_again_from_the_bam_file_and_only_once(toy, commit, pytestconfig, tmp_path):
    Release.built_in(pytestconfig.cache.mkdir("release"), commit).run(*toy.arguments(tmp_path))
    mpirna(0, "report", tmp_path)
    assert "thinned to about 200" in (tmp_path / "report.html").read_text()
    assert len(open_results(tmp_path).calls["S"]) == open_results(tmp_path).qc.calls["S"] > 0

    again = Output(tmp_path, mpirna(2, *toy.arguments(tmp_path)).stderr)
    assert "S: an earlier release thinned the reads at deep sites" in again.messages
    assert SHARDS in again.stages()
    assert not again.stages() & ALIGNING["call"]
    assert vcf_records(again["vcf.gz"]) == vcf_records(toy.call(2)["vcf.gz"])
    assert "thinned to" not in (tmp_path / "report.html").read_text()
    assert "S: finished by an earlier run" in mpirna(0, *toy.arguments(tmp_path)).stderr


@pytest.mark.thorough
def test_exact_calls_of_the_last_release_that_thinned_are_not_redone_or_lost(toy, pytestconfig, tmp_path):
    arguments = [*toy.arguments(tmp_path), "--joint"]
    Release.built_in(pytestconfig.cache.mkdir("release"), LAST_COMMIT_THAT_THINNED).run(*arguments)
    (tmp_path / "counts.csv").write_text("the user's")
    assert "S: finished by an earlier run" in mpirna(0, *arguments).stderr
    assert REGIONS not in tasks_by_stage(tmp_path)

    cohort = (tmp_path / "cohort.vcf.gz").read_bytes()
    mpirna(0, *arguments[:-1], "--gvcf")
    assert [path.read_bytes() for path in tmp_path.glob("**/cohort.vcf.gz")] == [cohort]
    assert not (tmp_path / "cohort.vcf.gz").exists()
    assert (tmp_path / "counts.csv").read_text() == "the user's"


@pytest.mark.parametrize("flag", [thorough("--intervals"), thorough("--editing-sites")])
def test_calls_for_which_a_bed_file_was_misread_are_made_again(toy, flag, pytestconfig, tmp_path):
    (tmp_path / "typed.bed").write_text("chr1\t1,500\t50,000\n")
    (tmp_path / "clean.bed").write_text("chr1\t1500\t50000\n")
    arguments = [*toy.arguments(tmp_path / "out"), "--calling", "exact", flag, tmp_path / "typed.bed"]
    expected = vcf_records(toy.call(2, "--calling", "exact", flag, tmp_path / "clean.bed")["vcf.gz"])
    Release.built_in(pytestconfig.cache.mkdir("release"), LAST_COMMIT_THAT_THINNED).run(*arguments)
    assert vcf_records(Output(tmp_path / "out", "")["vcf.gz"]) != expected
    mpirna(0, *arguments)
    assert vcf_records(Output(tmp_path / "out", "")["vcf.gz"]) == expected


@pytest.mark.thorough
def test_reads_that_the_release_lost_after_an_empty_lane_are_counted_again(release, jobs, tmp_path):
    (tmp_path / "empty.fq").touch()
    sheet = write_sheet(tmp_path / "sheet", [("b", [tmp_path / "empty.fq"]), ("b", [jobs.folder / "b_0.fq"])])
    arguments = ["count", "--genome", jobs.toy.genome, "--gtf", jobs.toy.gtf, "--index", jobs.toy.index]
    arguments += ["--samples", sheet, "--out", tmp_path / "out"]
    release.run(*arguments)
    reads = (jobs.folder / "b_0.fq").read_text().count("\n") // 4
    assert int(Counted(tmp_path / "out", "").qc["b"]["input_reads"]) < reads
    mpirna(0, *arguments)
    assert int(Counted(tmp_path / "out", "").qc["b"]["input_reads"]) == reads


@pytest.mark.thorough
def test_a_call_interrupted_among_its_shards_calls_only_the_rest(release, jobs, tmp_path):
    release.run_until_killed(SHARDS_OF_B, *arguments_of(jobs, "call"), "--out", tmp_path, limits=LIMITS)
    go_on(jobs, "call", tmp_path)
    assert reads_aligned(tmp_path, "call") == 0
    ours, whole = (
        Counter(task.name.split()[-1] for task in read_trace(out / "trace.h5") if task.stage == SHARDS)
        for out in (tmp_path, undisturbed(jobs, "call"))
    )
    assert 0 < ours["b"] < whole["b"]


@pytest.mark.thorough
def test_a_call_interrupted_in_joint_genotyping_does_only_the_other_regions(release, jobs, tmp_path):
    release.run_until_killed("cohort-*", *arguments_of(jobs, "call"), "--out", tmp_path, limits=LIMITS)
    go_on(jobs, "call", tmp_path)
    assert not tasks_by_stage(tmp_path).keys() & {*ALIGNING["call"], SHARDS}
    assert tasks_by_stage(tmp_path)[REGIONS] == tasks_by_stage(undisturbed(jobs, "call"))[REGIONS] - 1 > 0


@pytest.mark.thorough
@pytest.mark.parametrize("commit", [COMMIT, LAST_COMMIT_THAT_THINNED])
def test_an_interrupted_count_aligns_only_the_unfinished_samples(commit, pytestconfig, jobs, tmp_path):
    """The first group of samples is `long` alone. The others have 1,500 pairs and 1,000 reads."""
    release = Release.built_in(pytestconfig.cache.mkdir("release"), commit)
    release.run_until_killed("counts", *arguments_of(jobs, "count"), "--out", tmp_path, limits=LIMITS)
    assert [bam.name for bam in tmp_path.glob("samples/*/*.bam")] == ["long.bam"]
    go_on(jobs, "count", tmp_path)
    assert reads_aligned(tmp_path, "count") == 2500


def assert_goes_on_as_it_was(arguments, out, pytestconfig):
    """Today's code gives the last release's results and cells of qc.csv, both in its folder and in an empty one."""
    Release.built_in(pytestconfig.cache.mkdir("release"), LAST_COMMIT_THAT_THINNED).run(
        *(word for word in arguments if word not in ("--keep-poly-a", "--no-introns")), "--out", out
    )
    results = comparable_results(out)
    qc = Counted(out, "").qc
    assert "finished by an earlier run" in mpirna(0, *arguments, "--out", out, "--dry-run", PATH=PATH).stdout
    for folder in (out, out, out.with_name("empty")):
        mpirna(2, *arguments, "--out", folder, PATH=PATH)
        assert (reads_aligned(folder, "count") > 0) == (folder != out)
        # A new run has more figures, and takes some from more reads or more evenly, as the changelog says.
        is_new = folder != out
        with_more_figures = {"cells_mqc.json": ""} if is_new else {}
        assert comparable_results(folder) | with_more_figures == results | with_more_figures
        changed = (
            "forward_reads",
            "reverse_reads",
            "three_prime_bias",
            "spread_intergenic_share",
            "intronic_molecule_share",
        )
        ignored = dict.fromkeys(changed if is_new else ())
        for sample, row in Counted(folder, "").qc.items():
            assert row | ignored == qc[sample] | ignored


@pytest.mark.parametrize(
    "options",
    [
        thorough(["--umi-pattern", "NNNNNN", "--keep-bam", "--trim", "--keep-poly-a"]),
        thorough(["--counter", "htseq", "--rna-metrics", "--mito-contigs", "chr3"]),
        thorough(["--counter", "star"]),
    ],
    ids=" ".join,
)
def test_the_last_releases_plates_are_not_aligned_again(plate, options, pytestconfig, tmp_path):
    arguments = [*plate.arguments(None)[:-2], "--samples", plate.sheet, "--sites", plate.data.known_sites, *options]
    assert_goes_on_as_it_was(arguments, tmp_path / "out", pytestconfig)


@pytest.mark.thorough
def test_the_last_releases_droplets_are_not_aligned_again(library, pytestconfig, tmp_path):
    droplets = library("10x-3p-v3")
    (reads,) = droplets.lanes
    more = ["--keep-bam", "--sites", reads[0].with_name("donors.vcf.gz"), "--reads", *reads, "--sample", "S"]
    arguments = [*droplets.reference, *droplets.kit, *more, "--no-introns"]
    assert_goes_on_as_it_was(arguments, tmp_path / "out", pytestconfig)
    mpirna(2, *arguments, "--force-cells", 7, "--out", tmp_path / "out")
    assert reads_aligned(tmp_path / "out", "count") == 0
    assert Counted(tmp_path / "out", "").qc["S"]["cells"] == "7"


@pytest.mark.thorough
def test_a_stage_that_the_first_run_after_an_upgrade_leaves_out_is_still_finished(plate, pytestconfig, tmp_path):
    arguments = [*plate.arguments(tmp_path), "--samples", plate.sheet]
    sites = ["--sites", plate.data.known_sites]
    Release.built_in(pytestconfig.cache.mkdir("release"), LAST_COMMIT_THAT_THINNED).run(*arguments, *sites)
    results = comparable_results(tmp_path)
    mpirna(0, *arguments)
    mpirna(0, *arguments, *sites)
    assert reads_aligned(tmp_path, "count") == 0
    assert comparable_results(tmp_path) == results
