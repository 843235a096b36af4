"""Bad input and failing tools end every rank with one message, and leave nothing behind."""

import gzip
import os
import shutil
import signal
import subprocess
from dataclasses import replace

import psutil
import pytest

from mpirna.tools.node import shared_memory
from tests.pipelines import command, environment, eventually, mpirna


class Attempt:
    def __init__(self, data, folder):
        self.data, self.folder, self.out, self.scratch = data, folder, folder / "out", folder / "scratch"
        self.segments = shared_memory.segments()

    def arguments(self, *options, **changes):
        data = replace(self.data, **changes)
        data.index = self.data.index
        return [*data.arguments(self.out), "--scratch", self.scratch, "--chunk-reads", 500, *options]

    def message(self, *options, status=1, **changes):
        result = mpirna(3, *self.arguments(*options, **changes), check=False, MPIRNA_TEST_RUN=str(self.folder))
        self.messages = result.stderr
        assert result.returncode == status, result.stderr
        assert result.stderr.count("mpirna: error:") == 1, result.stderr
        assert "Traceback" not in result.stderr
        assert not self.leftovers()
        return result.stderr.partition("mpirna: error: ")[2]

    def processes(self):
        everyone = psutil.process_iter(["environ", "cmdline"])
        return [p for p in everyone if (p.info["environ"] or {}).get("MPIRNA_TEST_RUN") == str(self.folder)]

    def leftovers(self):
        segments = [segment for segment in shared_memory.segments() if segment not in self.segments]
        files = [*self.scratch.glob("*"), *self.out.glob("samples/*/*.vcf*"), *self.out.glob(".mpirna/staging*")]
        return [*self.processes(), *segments, *files]

    def file(self, name, content, executable=False):
        (self.folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        (self.folder / name).chmod(0o755 if executable else 0o644)
        return self.folder / name

    def star_with_fault(self, when, fault):
        script = f'#!/bin/sh\ncase "$*" in *{when}*) {fault};; esac\nexec {shutil.which("STAR")} "$@"'
        return self.file("STAR", script, executable=True)

    def lines(self, mate):
        return gzip.decompress(self.data.reads[mate].read_bytes()).splitlines(keepends=True)


@pytest.fixture
def attempt(toy, tmp_path):
    return Attempt(toy, tmp_path)


@pytest.mark.parametrize("which", ["genome", "gtf", "known_sites"])
def test_missing_file(attempt, which):
    assert "absent: No such file" in attempt.message(**{which: attempt.folder / "absent"})


def test_file_truncated_beyond_the_reads_that_are_inspected(attempt):
    twice = [path.read_bytes() * 2 for path in attempt.data.reads]
    reads = [attempt.file("1.fq.gz", twice[0]), attempt.file("2.fq.gz", twice[1][:-2000])]
    assert "2.fq.gz: the file is truncated" in attempt.message(reads=reads)


def test_mates_out_of_step_late_in_the_file(attempt):
    first, second = attempt.lines(0) * 2, attempt.lines(1) * 2
    del second[4 * 12_344 : 4 * 12_345]
    reads = [attempt.file("1.fq", b"".join(first)), attempt.file("2.fq", b"".join(second))]
    assert "2.fq, record 12,345: name differs from its mate's" in attempt.message(reads=reads)


def test_contig_names_that_differ(attempt):
    gtf = attempt.file("genes.gtf", attempt.data.gtf.read_text().replace("chr", ""))
    assert "'chr' prefix" in attempt.message(gtf=gtf)
    vcf = attempt.file("known.vcf", gzip.decompress(attempt.data.known_sites.read_bytes()).replace(b"chr", b""))
    assert "known.vcf" in attempt.message(known_sites=vcf)


def test_index_of_another_genome(attempt):
    genome = attempt.file("longer.fa", attempt.data.genome.read_text() + "ACGT\n")
    assert "contig 3 is chr3" in attempt.message(genome=genome, known_sites=None)


def test_no_reads(attempt):
    assert "empty.fq: the file holds no reads" in attempt.message(reads=[attempt.file("empty.fq", "")])


def test_reads_of_another_organism(attempt):
    reads = attempt.file("junk.fq", f"@junk\n{'ACCT' * 20}\n+\n{'5' * 80}\n")
    assert "no read maps uniquely" in attempt.message(reads=[reads])


def test_usage_error_is_told_once(attempt):
    assert "chunking" in attempt.message("--star-args", "--outFilterType BySJout", status=2)


def test_another_mpis_launcher_whose_copies_would_each_be_rank_0_of_1(attempt):
    copies = subprocess.run(["mpiexec.mpich", "-np", "2", *command(0, *attempt.arguments())], capture_output=True)
    assert copies.returncode != 0
    assert b"2 copies were started, but MPI sees 1" in copies.stderr
    assert not attempt.out.exists()


def test_star_dies_in_the_second_pass(attempt):
    message = attempt.message("--star", attempt.star_with_fault("BAM_Unsorted", "echo out of luck >&2; exit 9"))
    assert "STAR failed (exit status 9)" in message
    assert "out of luck" in message
    assert attempt.messages.count("Trying once more") == 1


def test_gatk_fails(attempt):
    message = attempt.message("--haplotypecaller-args", "--no-such-option 1")
    assert "GATK HaplotypeCaller failed" in message
    assert "no-such-option" in message


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_rank_is_killed_while_star_runs(attempt, signal_number):
    # The delay keeps the job in its first pass, with the index loaded.
    arguments = attempt.arguments("--star", attempt.star_with_fault("LoadAndKeep", "sleep 300"))
    variables = environment(MPIRNA_TEST_RUN=str(attempt.folder))
    # A shell ignores SIGINT for what it runs in the background.
    words = ["env", "--default-signal=INT", *command(2, *arguments)]
    with subprocess.Popen(words, env=variables, stderr=subprocess.PIPE, text=True) as job:
        assert eventually(lambda: sum(p.info["cmdline"] == ["sleep", "300"] for p in attempt.processes()) == 2)
        assert any(segment.key for segment in shared_memory.segments() if segment not in attempt.segments)
        os.kill(psutil.Process(job.pid).children()[0].pid, signal_number)
        messages = job.communicate(timeout=120)[1]
    assert job.returncode != 0
    assert messages.count("mpirna: error: interrupted") == (signal_number != signal.SIGKILL)
    assert eventually(lambda: not attempt.leftovers()), attempt.leftovers()
