"""Files of settings: the user's, and the one that a run writes."""

import tomllib
from pathlib import Path

import pytest

from mpirna.cli import call, count
from mpirna.errors import MpirnaError, UsageError
from mpirna.options.flags import flag_name, size, size_in_words
from mpirna.options.params import params_text
from mpirna.options.values import options_of
from tests.clusters.results import results_in
from tests.pipelines import mpirna, part, refusal, script
from tests.rerun_choices import NOT_IN_A_SEQUENCE, call_choices, count_choices
from tests.studies import PATH, write_sheet

COMMANDS = {"call": call, "count": count}
CHOICES = {"call": call_choices, "count": count_choices}
NEEDED = 'genome = "g.fa"\ngtf = "g.gtf"\nreads = ["a_R1.fq", "a_R2.fq"]\nout = "out"\n'


@pytest.fixture
def parsed(tmp_path):
    def parsed(text, *flags, command="call", start=NEEDED):
        content = text if isinstance(text, bytes) else (start + text).encode()
        (tmp_path / "settings.toml").write_bytes(content)
        return COMMANDS[command].options_from(["--params", str(tmp_path / "settings.toml"), *flags])

    return parsed


def test_paths_start_from_the_file(parsed, tmp_path):
    (tmp_path / "list.txt").touch()
    options = parsed(
        'known_sites = ["../k.vcf", "/k.vcf", "~/k.vcf"]\nstar = "bin/STAR"\njava = "java17"\n'
        'haplotypecaller_args = "--alleles list.txt --min-pruning 1"\ndbsnp = "https://host.test/d.vcf"'
    )
    assert options.reads == [tmp_path / "a_R1.fq", tmp_path / "a_R2.fq"]
    assert options.known_sites == [tmp_path / "../k.vcf", Path("/k.vcf"), Path.home() / "k.vcf"]
    assert (options.star, options.java) == (str(tmp_path / "bin/STAR"), "java17")
    assert options.haplotypecaller_args == ("--alleles", str(tmp_path / "list.txt"), "--min-pruning", "1")
    assert str(options.dbsnp) == "https://host.test/d.vcf"


def test_flags_replace_the_files_settings(parsed):
    text = 'known_sites = "k.vcf"\nintervals = "a.bed"\nmin_depth = 3\ntrim = true\nsample = "liver"\nmax_fs = 9'
    flags = ["--known-sites", "/new.vcf", "--intervals=/b.bed", "--min-depth", "5", "--unset", "trim", "max-fs"]
    options = parsed(text, *flags, "--reads", "lung.fq")
    assert (options.known_sites, options.intervals, options.min_depth) == ([Path("/new.vcf")], Path("/b.bed"), 5)
    assert (options.trim, options.max_fs, options.sample) == (False, 30, "lung")
    assert parsed(text, "--samples", "sheet.csv").reads == []


def test_a_heading_is_for_its_command_alone(parsed):
    text = "max_intron = 10\n[call]\njoint = true\n[Count]\nmax_intron = 20\nkeep_bam = true"
    assert (parsed(text).max_intron, parsed(text).joint) == (10, True)
    assert (parsed(text, command="count").max_intron, parsed(text, command="count").keep_bam) == (20, True)


def test_an_input_under_a_heading_replaces_the_shared_one(parsed, tmp_path):
    options = parsed('[call]\nsamples = "sheet.csv"')
    assert (options.reads, options.samples) == ([], tmp_path / "sheet.csv")


def test_a_no_break_space_parts_a_tools_arguments(parsed):
    assert parsed('star_args = "--alignIntronMin\N{NO-BREAK SPACE}30"').star_args == ("--alignIntronMin", "30")


def test_the_usual_ways_of_saving_and_spelling_it_give_the_same(parsed):
    clean = parsed('min_depth = 3\nknown_sites = ["k.vcf"]')
    as_typed = NEEDED + '\n# A note\nMin-Depth = "3"\n--known-sites = \'k.vcf\'\nexclude = ""\nmito_contigs = []'
    assert parsed(as_typed.replace("\n", "\r\n").encode("utf-8-sig")) == clean


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("min_dept = 3", "min_dept is not an option of this command. Did you mean min_depth?"),
        ("keep_bam = true", "keep_bam is only for count"),
        ("ranks = 20", "ranks is not an option of this command. The command's --help"),
        ('trim = "false"', "trim must be true or false"),
        ("sample = 1.10", "sample takes text in quotes"),
        ("sample = 2024-01-05", "sample takes text in quotes"),
        ("min_depth = true", "min_depth takes a number"),
        ("min_depth = 5.000", "min_depth cannot be '5.0'. It takes a whole number"),
        ("memory = 64", "memory: '64' is not a size with a unit"),
        ('filters = "best"', "filters must be one of gatk, rna"),
        ('intervals = ["a.bed", "b.bed"]', "intervals takes one value"),
        ('star_args = "--a \'b"', "star_args cannot be"),
        ("min_depth = 3\nmin-depth = 4", "min_depth is set twice"),
        ('params = "other.toml"', "params cannot stand in a file"),
        ("[filters]\nmin_depth = 3", "the only headings are"),
        ("dbsnp = d.vcf", "not TOML: Invalid value (at line 5"),
        ("format_version = 2", "its format_version is 2"),
        (NEEDED.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_setting_that_could_be_misread_is_refused_with_its_place(parsed, tmp_path, text, message):
    with pytest.raises(UsageError) as error:
        parsed(text)
    assert str(error.value).startswith(f"{tmp_path / 'settings.toml'}: {message}")


def test_all_faults_are_told_at_once(parsed):
    with pytest.raises(MpirnaError, match=r"(?s)2 problems.*Did you mean joint.*takes a number"):
        parsed("jiont = true\nmin_gq = false")


@pytest.mark.parametrize("byte_count", [1, 1023, 3 << 19, 64 << 30, (64 << 30) + 1, 2 << 40])
def test_a_size_is_written_exactly(byte_count):
    assert size(size_in_words(byte_count)) == byte_count


def test_the_written_file_holds_no_secret_and_nothing_that_was_implied(parsed):
    secret = "https://me:SECRET@host.test/a b.vcf?token=SECRET"
    options = parsed(f'dbsnp = "{secret}"\nstar_args = "--x {secret.replace(" ", "")}"', "--force")
    text = params_text(options, "call")
    written = tomllib.loads(text)
    assert "SECRET" not in text
    assert written["dbsnp"] == "https://host.test/a b.vcf"
    assert not {"force", "calling", "sample", "chunk_reads"} & written.keys()
    assert parsed(text, "--gvcf", start="").calling == "exact"


def plain_flags(toy, folder):
    rows = [(name, part(toy.reads, folder, name, start, start + 500)) for name, start in (("a", 0), ("b", 500))]
    sheet = write_sheet(folder / "sheet.csv", rows)
    return {"--genome": [toy.genome], "--gtf": [toy.gtf], "--index": [toy.index], "--samples": [sheet]}


def words_of(flags, out):
    given = {flag: values for flag, values in flags.items() if values is not None}
    return [str(word) for flag, values in given.items() for word in (flag, *values)] + ["--out", str(out)]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_comes_back_from_the_written_file(toy, tmp_path, command):
    module = COMMANDS[command]
    choices = CHOICES[command](toy, tmp_path)
    assert {*choices, *NOT_IN_A_SEQUENCE} == set(map(flag_name, options_of(module.options_class())))
    plain = plain_flags(toy, tmp_path)
    (tmp_path / "out").mkdir()
    for choice in choices.values():
        options = module.options_from(words_of(plain | choice, tmp_path / "out"))
        (tmp_path / "out/params.toml").write_text(params_text(options, command))
        again = module.options_from(["--params", str(tmp_path / "out/params.toml")])
        for_one_start = {"params": None, "unset": None, "force": None, "dry_run": None}
        assert again.recorded() | for_one_start == options.recorded() | for_one_start


def in_few_runs(choices, plain, module):
    """Join the choices into as few command lines as their flags allow."""
    runs = []
    for choice in choices:
        for run in runs:
            joined = run | choice
            try:
                module.options_from(words_of(plain | joined, "out"))
            except UsageError:
                continue
            # What a choice needs of the plain command must stay too.
            if run.items() <= joined.items() and run.get("--samples", 0) == choice.get("--samples", 0):
                run |= choice
                break
        else:
            runs.append(dict(choice))
    return runs


@pytest.mark.thorough
@pytest.mark.parametrize("command", COMMANDS)
def test_a_run_from_its_own_file_gives_the_same_results_with_every_option(toy, tmp_path, command):
    choices = CHOICES[command](toy, tmp_path)
    del choices["--dry-run"]
    plain = plain_flags(toy, tmp_path)
    for number, flags in enumerate(in_few_runs(choices.values(), plain, COMMANDS[command])):
        first, second = (tmp_path / f"{name}{number}" for name in ("first", "second"))
        mpirna(2, command, *words_of(plain | flags, first), PATH=PATH)
        mpirna(2, command, "--params", first / "params.toml", "--out", second, PATH=PATH)
        assert results_in(second) == results_in(first)
        assert (second / "params.toml").read_text().replace(str(second), str(first)) == (
            first / "params.toml"
        ).read_text()


@pytest.mark.thorough
def test_a_folder_goes_on_from_its_own_file_after_a_failure(plate, tmp_path):
    out = tmp_path / "out"
    mpirna(0, *plate.arguments(out), "--samples", plate.sheet)
    params = out / "params.toml"
    counted = results_in(out)
    # The first groups' new BAM files put the old tables aside, and the last sample then fails once.
    failing = script(tmp_path / "failing", f"echo >> {tmp_path}/chunks; [ $(wc -l < {tmp_path}/chunks) != 4 ]")
    words = ["count", "--params", params, "--preprocess", failing, "--keep-bam"]
    assert "--preprocess" in refusal(0, *words, limits={"wave_bytes": 1})
    assert not (out / "counts.csv").exists()
    mpirna(2, *words)
    assert results_in(out)["counts.csv"] == counted["counts.csv"]
    assert tomllib.loads(params.read_text())["preprocess"] == str(failing)


def test_the_users_own_file_by_that_name_is_not_replaced(plate, tmp_path):
    (tmp_path / "params.toml").write_text(f'samples = "{plate.sheet}"')
    message = refusal(0, *plate.arguments(tmp_path), "--params", tmp_path / "params.toml")
    assert "params.toml: mpirna did not write it" in message
