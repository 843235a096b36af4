import os
import pty
import re
import shutil
import subprocess

import pysam
import pytest

from mpirna import __version__
from mpirna.cli.main import main
from mpirna.cli.parsing import parse
from mpirna.errors import UsageError
from mpirna.options.call import CallOptions
from tests.pipelines import Output, command, environment, mpirna, vcf_records

NEEDED = ["--genome", "g.fa", "--out", "out", "--reads", "liver_R1_001.fastq.gz", "liver_R2_001.fastq.gz"]


def call_options(*arguments):
    return parse(CallOptions, "call", "", [*NEEDED, *arguments])


def test_version(capsys):
    main(["--version"])
    assert capsys.readouterr().out == f"mpirna {__version__}\n"


def test_defaults():
    options = call_options()
    assert (options.sample, options.prepare, options.calling) == ("liver", "native", "fast")


def test_extra_arguments_may_start_with_a_dash_and_imply_exact():
    options = call_options("--haplotypecaller-args", "--min-pruning 1", "--star-args", "--alignIntronMax=9")
    assert options.haplotypecaller_args == ("--min-pruning", "1")
    assert (options.star_args, options.calling) == (("--alignIntronMax=9",), "exact")


@pytest.mark.parametrize(
    ("arguments", "implied"),
    [
        ("--gvcf", ("native", "exact", True)),
        ("--joint", ("native", "exact", True)),
        ("--ploidy 1", ("native", "exact", False)),
        ("--ploidy 2 --min-confidence 30", ("native", "fast", False)),
        ("--min-confidence 10", ("native", "exact", False)),
        ("--splitncigarreads-args --do-not-fix-overhangs", ("gatk", "fast", False)),
    ],
)
def test_what_options_imply(arguments, implied):
    options = call_options(*arguments.split())
    assert (options.prepare, options.calling, options.gvcf) == implied


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--samp", "x"], "unrecognized"),
        (["--sample", "../x"], "cannot"),
        (["--sample", "a\tb"], "control"),
        (["--chunk-reads", "0"], "chunk-reads"),
        (["--reads", "third"], "not 3"),
        (["--star-args", "--outSAMtype SAM"], "sets --outSAMtype itself"),
        (["--star-args", "--outMultimapperOrder Random"], "chunking"),
        (["--haplotypecaller-args", "-L chr1"], "sets -L itself"),
        (["--haplotypecaller-args", "--min-pruning 1", "--calling", "fast"], "cannot honour"),
        (["--gvcf", "--calling", "fast"], "fast cannot honour --gvcf"),
        (["--ploidy", "4", "--calling", "fast"], "fast cannot honour --ploidy"),
        (["--applybqsr-args", "-x", "--prepare", "native"], "native cannot honour --applybqsr-args"),
        (["--markduplicates-args", "--REMOVE_DUPLICATES true"], "sets --REMOVE_DUPLICATES itself"),
        (["--joint", "--haplotypecaller-args", "-ploidy 4"], "with --ploidy alone"),
        (["--stop-after", "align", "--joint"], "no effect"),
        (["--gene-counts"], "needs --gtf"),
        (["--bam", "x.bam"], "one of"),
        (["--max-fs", "nan"], "max-fs"),
    ],
)
def test_refused_command_lines(arguments, cause):
    with pytest.raises(UsageError, match=cause):
        call_options(*arguments)


def test_doctor_names_what_it_found_and_the_fix_for_what_it_did_not():
    assert re.search(r"ok +STAR: 2\.7.*\nok +GATK: 4\.", mpirna(0, "doctor").stdout)
    result = mpirna(0, "doctor", check=False, MPIRNA_STAR="/no/STAR")
    assert result.returncode == 1
    assert "FAILED  STAR: MPIRNA_STAR names /no/STAR" in result.stdout


def test_index_does_not_overwrite(toy):
    result = mpirna(0, "index", "--genome", toy.genome, "--out", toy.index, check=False)
    assert "not an empty folder" in result.stderr


def test_demo_on_a_terminal_shows_a_bar_and_finds_most_variants(tmp_path):
    ours, theirs = pty.openpty()
    job = subprocess.Popen(
        command(2, "demo", "--out", tmp_path), env=environment(TERM="xterm"), stdout=subprocess.PIPE, stderr=theirs
    )
    os.close(theirs)
    screen = b""
    with pytest.raises(OSError, match="Input/output"):  # the terminal has closed
        while True:
            screen += os.read(ours, 1 << 16)
    found, planted, counted, _, cells = map(int, re.findall(rb"\d+", job.communicate()[0].replace(b",", b"")))
    assert job.returncode == 0
    assert 1000 * cells >= counted > 800 * cells
    assert planted >= found > planted / 2 > 20
    assert b"no read was counted" not in screen
    assert re.search(rb"\x1b\[.*about 0:\d\d:\d\d left", screen)


@pytest.mark.thorough
def test_awkward_names_a_wrapper_gatk_and_an_index_built_on_the_way(toy, gatk, tmp_path):
    folder = tmp_path / "a b, 'c' $d #é"
    folder.mkdir()
    wrapper = folder / "gatk"
    wrapper.write_text(f'#!/bin/sh\nexec "{gatk}" "$@"\n')
    wrapper.chmod(0o755)
    genome, gtf, known, *reads = (
        shutil.copy(path, folder) for path in [toy.genome, toy.gtf, toy.known_sites, *toy.reads]
    )
    name = "-é肝 'x' $(y)"
    arguments = ["call", "--genome", genome, "--gtf", gtf, "--known-sites", known, "--reads", *reads]
    arguments += [f"--sample={name}", "--scratch", folder / "scratch", "--out", folder / "out"]
    ours = Output(folder / "out", mpirna(2, *arguments, MPIRNA_GATK=str(wrapper)).stderr, name)
    assert "starts anew for every task" in ours.messages
    assert "Building the STAR index" in ours.messages
    assert vcf_records(ours["vcf.gz"]) == vcf_records(toy.call(2)["vcf.gz"])
    assert list(pysam.VariantFile(str(ours["vcf.gz"])).header.samples) == [name]

    # A failed run finds the index again, and leaves the earlier results alone.
    again = mpirna(2, *arguments, "--star-args", "--noSuchOption 1", check=False)
    assert "STAR failed" in again.stderr
    assert "Building" not in again.stderr
    assert vcf_records(ours["vcf.gz"]) == vcf_records(toy.call(2)["vcf.gz"])
