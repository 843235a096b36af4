"""Random sequences of runs in one folder, with other flags, sheets and inputs, and with failures in between."""

import hashlib
import os
import random
import re
import shutil

import pytest

from mpirna.cli import call, count
from mpirna.errors import UsageError
from tests.clusters.results import results_in
from tests.pipelines import mpirna, part, script, thorough
from tests.rerun_choices import NOT_IN_A_SEQUENCE, OTHER_INPUTS, call_choices, count_choices
from tests.studies import PATH, write_sheet

CHOICES = {"call": call_choices, "count": count_choices}
PARSERS = {"call": call.options_from, "count": count.options_from}
PLANTED = ("notes.txt", "samples/a/a.vcf.gz.md5", "samples/a/mine.bam", "logs/star/x.Log.final.out", "previous/a/b")
FLAGS_IN_A_STEP = 5


def digests_in(folder):
    """Of every file that a user would see, except the index cache and the logs."""
    files = {str(path.relative_to(folder)): path for path in folder.rglob("*") if path.is_file()}
    shown = (name for name in files if not name.startswith((".", "index/", "logs/")) or name in PLANTED)
    return {name: hashlib.sha256(files[name].read_bytes()).hexdigest() for name in shown}


class Sequence:
    def __init__(self, toy, command, folder, seed):
        self._toy = toy
        self._command = command
        self._folder = folder
        self._out = folder / "out"
        self._rng = random.Random(seed)
        self.choices = CHOICES[command](toy, folder)
        self._chosen = []
        self._gtf = shutil.copy(toy.gtf, folder / "genes.gtf")
        self._starts = {"a": 0, "b": 500}
        """For each sample of the sheet, where its reads start among the toy's."""
        self._individuals = {"a": "one", "b": "two"}
        self._read_by = {}
        """For each result's name and digest, the reads that it was made from."""
        for name, start in self._starts.items():
            part(toy.reads, folder, name, start, start + 500)
        for name in PLANTED:
            (self._out / name).parent.mkdir(parents=True, exist_ok=True)
            (self._out / name).write_text(f"the user's {name}")

    def run_through(self, flags):
        """Run until each of these flags has been in a run that succeeded."""
        waiting = self._rng.sample(flags, len(flags))
        while waiting:
            self._choose(waiting)
            self._rng.choice([self._replace_reads, self._change_sheet, self._reorder_annotation, dict, dict])()
            if self._rng.random() < 0.3 and not self._stands_alone(self._chosen):
                self._rng.choice([self._fail_in_a_tool, self._fail_one_sample])()
            self._check(self._words(self._chosen), status=0)

    def _choose(self, waiting):
        """Keep some of the last run's choices, and take new ones from `waiting`."""
        old = [flag for flag in self._chosen if self._rng.random() < 0.4 and not self._stands_alone([flag])]
        self._chosen = [waiting.pop()]
        if self._stands_alone(self._chosen):
            return
        for flag in [*[flag for flag in waiting if not self._stands_alone([flag])][:FLAGS_IN_A_STEP], *old]:
            if self._fit_together([*self._chosen, flag]):
                self._chosen.append(flag)
        waiting[:] = [flag for flag in waiting if flag not in self._chosen]

    def _stands_alone(self, flags):
        return any(other in self.choices[flag] for flag in flags for other in OTHER_INPUTS)

    def _fit_together(self, flags):
        values = [pair for flag in flags for pair in self.choices[flag].items()]
        if any(dict(values)[flag] != value for flag, value in values):
            return False
        try:
            options = PARSERS[self._command]([*map(str, self._words(flags)), "--out", "out"])
        except UsageError:
            return False
        return not (getattr(options, "counter", "") == "star" and options.aligner != "star")

    def _words(self, flags, **more):
        rows = [(name, [f"{name}_0.fq", f"{name}_1.fq"], self._individuals[name]) for name in self._starts]
        sheet = write_sheet(self._folder / "sheet.csv", rows, ("sample", "fastq_1", "fastq_2", "individual"))
        values = {"--genome": [self._toy.genome], "--gtf": [self._gtf], "--index": [self._toy.index]}
        values |= {"--index-cache": [self._folder / "cache"], "--samples": [sheet]}
        for flag in flags:
            values |= self.choices[flag]
        values |= {f"--{name.replace('_', '-')}": value for name, value in more.items()}
        return [word for flag, given in values.items() if given is not None for word in (flag, *given)]

    def _replace_reads(self):
        """Other reads come under the same names."""
        name = self._rng.choice(list(self._starts))
        self._starts[name] = self._rng.randrange(1000, 3500)
        part(self._toy.reads, self._folder, name, self._starts[name], self._starts[name] + 500)

    def _change_sheet(self):
        self._individuals["b"] = self._rng.choice(["one", "two"])
        if self._starts.pop("b", None) is None:
            self._starts["b"] = 3500
            part(self._toy.reads, self._folder, "b", 3500, 4000)

    def _reorder_annotation(self):
        status = self._gtf.stat()
        self._gtf.write_text("".join(self._gtf.read_text().splitlines(keepends=True)[::-1]))
        os.utime(self._gtf, ns=(status.st_atime_ns, status.st_mtime_ns))

    def _fail_in_a_tool(self):
        """In `call`, new alignments have their names by then."""
        failing = script(self._folder / "failing", "exit 3")
        fault = (
            {"max_intron": [900], "region_step": [failing]} if self._command == "call" else {"preprocess": [failing]}
        )
        self._check(self._words([], **fault), status=1, is_compared=False)

    def _fail_one_sample(self):
        reads = self._folder / "a_1.fq"
        whole = reads.read_bytes()
        reads.write_bytes(whole[:-500])
        self._check(self._words(self._chosen, keep_going=[]), status=1)
        reads.write_bytes(whole)

    def _run(self, words, out):
        ranks = self._rng.choice([0, 2])
        limits = {"ranks_per_node": self._rng.choice([1, 2])}
        return mpirna(ranks, self._command, *words, "--out", out, limits=limits, check=False, PATH=PATH)

    def _check(self, words, status, is_compared=True):
        print(*words)
        before = digests_in(self._out)
        done = self._run(words, self._out)
        assert done.returncode == status, done.stderr
        after = digests_in(self._out)
        if "--dry-run" in words:
            assert after == before
            return
        self._assert_nothing_lost(before, after, done.stderr, has_ended=is_compared)
        if not is_compared:
            return

        fresh = self._folder / "fresh"
        assert self._run(words, fresh).returncode == status
        samples = re.findall(r"^(\w+),(?:ok|failed),", (fresh / "qc.csv").read_text(), re.MULTILINE)
        names = {name for name in after if name not in PLANTED and not name.startswith("previous/")}
        names = {name for name in names if not name.startswith("samples/") or name.split("/")[1] in samples}
        assert names == digests_in(fresh).keys(), done.stderr
        assert results_in(self._out, names) == results_in(fresh, names), done.stderr
        shutil.rmtree(fresh)

    def _assert_nothing_lost(self, before, after, messages, has_ended):
        given = self._words(self._chosen)
        reads = set(self._starts.items())
        if "--samples" not in given or given[given.index("--samples") + 1].name != "sheet.csv":
            reads = set()
        for name, digest in after.items():
            of_sample = {(sample, start) for sample, start in reads if name.startswith(f"samples/{sample}/")}
            is_merged = not name.startswith("samples/")
            # Other reads may give the same bytes as earlier ones did.
            if (name, digest) not in self._read_by or (has_ended and (is_merged or of_sample)):
                self._read_by[name, digest] = reads if is_merged else of_sample

        for name, digest in before.items():
            if name in PLANTED or name.startswith("previous/"):
                assert after.get(name) == digest, name
            elif digest not in after.values():
                assert name in after, f"{name} is gone\n{messages}"
                assert self._read_by[name, digest] <= self._read_by[name, after[name]], f"{name} is lost\n{messages}"
        if any(name.startswith("previous/") for name in after.keys() - before.keys()):
            assert "earlier file(s) to" in messages


@pytest.mark.parametrize("command", CHOICES)
def test_every_option_is_in_the_sequences(toy, command, tmp_path):
    flags = set(re.findall(r"^  (--[\w-]+)", mpirna(0, command, "--help").stdout, re.MULTILINE))
    choices = CHOICES[command](toy, tmp_path)
    assert flags == {*choices, *NOT_IN_A_SEQUENCE}
    assert [flag for flag, choice in choices.items() if flag not in choice] == []


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        ("call", ["--joint", "--ase", "--reads", "--gene-counts", "--identity"]),
        ("count", ["--keep-bam", "--sites", "--chemistry", "--trim", "--samples", "--bam", "--force"]),
        thorough("call", None),
        thorough("count", None),
    ],
)
def test_a_rerun_gives_a_fresh_runs_results_and_loses_nothing(toy, command, flags, tmp_path):
    sequence = Sequence(toy, command, tmp_path, seed=f"{command} {flags}")
    sequence.run_through(flags or list(sequence.choices))
