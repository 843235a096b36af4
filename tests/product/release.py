"""Earlier releases, from this repository's history: the first one's files and command lines, and runs of them."""

import re
import signal
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from tests.once import made_once, name_for
from tests.pipelines import ROOT, environment, run_stock
from tests.studies import PATH

COMMIT = "302bf48"
LAST_COMMIT_THAT_THINNED = "01e25b9"

_RUN = "from mpirna.cli.main import run; run()"
# The release never changes, so its insides give an exact moment to die at: just after an entry in a journal.
_DIE = """
import os, signal
if os.path.exists("mpirna/formats/state"):
    from mpirna.formats.state.journal import JournalWriter
else:
    from mpirna.formats.journal import JournalWriter

def append(writer, entries, append=JournalWriter.append):
    append(writer, entries)
    folder = writer._path.parent
    # The counts of the other kinds of strandedness come before the marker that finishes a sample.
    if folder.name == "counts" and any(" " in name for name in entries):
        return
    # A sample's BAM file is joined beside its first shards, and only then is it safe from being aligned again.
    if folder.match({journal!r}) and (not folder.match("calls-*") or folder.with_name("duplicates.json").exists()):
        os.kill(os.getpid(), signal.SIGKILL)

JournalWriter.append = append
"""
# For the placeholders and flags in its reference that do not take just any word.
_VALUES = {"N": "3", "Q": "30.5", "FS": "30.5", "QD": "2.5", "SIZE": "64G", "'ARGS'": "--some-option 1"}
_VALUES |= {"--account": "lab", "--partition": "short", "--time": "1:00:00", "--nodes": "2"}
_VALUES |= {"--aligner": "hisat2", "--counter": "htseq"}


def released_text(path):
    return run_stock("git", "show", f"{COMMIT}:{path}", cwd=ROOT)


def released_flags():
    """For each command in the release's reference, each flag with a value, and once for each of its choices."""
    uses, commands = defaultdict(list), []
    for row in released_text("docs/reference.md").partition("\n## Inputs")[0].splitlines():
        cells = re.split(r"(?<!\\)\|", row)[1:] or [""]
        quoted = re.findall(r"`(.*?)`", cells[0])
        if cells[0].startswith(" For "):
            commands = quoted
        elif usage := re.match(r" `mpirna ([a-z][\w-]*)(.*)`", cells[0]):
            uses[usage[1]] += [flag.split() for flag in re.findall(r"--\w+ \w+", usage[2])]
        elif quoted:
            for command in [*commands, "launch"] if "Also for `launch`" in row else commands:
                uses[command] += _uses_of(quoted)
    uses["doctor"] += _uses_of(["--star", "--gatk", "--java", "--scratch PATH"])  # Only its --help lists them.
    return dict(uses)


def _uses_of(flags):
    """In a row such as `--hisat2`, `--htseq PATH`, the last flag's value serves all."""
    for flag, *values in map(str.split, flags):
        values = values or flags[-1].split()[1:]
        if flag in _VALUES:
            yield [flag, _VALUES[flag]]
        elif values and "\\|" in values[0]:
            yield from ([flag, choice] for choice in values[0].split("\\|"))
        elif values and values[0].endswith("..."):
            yield [flag, "one", "two"]
        else:
            yield [flag, *(_VALUES.get(value, value) for value in values)]


def install_plugins(folder):
    """The release's two examples as another party's package. Returns the folder for PYTHONPATH."""
    info = folder / "released_plugins-1.dist-info"
    info.mkdir(parents=True)
    (folder / "mpirna_subread.py").write_text(released_text("examples/subread-aligner/mpirna_subread.py"))
    (folder / "mpirna_copy.py").write_text(released_text("mpirna/tools/htseq.py"))
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: released-plugins\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[mpirna.aligners]\nsubread = mpirna_subread:Subread\n[mpirna.counters]\ncopy = mpirna_copy:HtSeq\n"
    )
    return folder


@dataclass(frozen=True)
class Release:
    """It runs on one rank, with this environment's Python and packages."""

    folder: Path

    @classmethod
    def built_in(cls, cache, commit=COMMIT):
        def build(folder):
            run_stock("git", "archive", "--output", folder / "source.tar", commit, cwd=ROOT)
            run_stock("tar", "-xf", "source.tar", cwd=folder)
            run_stock(sys.executable, "setup.py", "build_ext", "--inplace", "-j", 2, cwd=folder, CFLAGS="-O0 -g0")
            # Its own entry points, which come before those of today's code.
            run_stock(sys.executable, "setup.py", "egg_info", cwd=folder)

        return cls(made_once(cache / name_for("release", commit, sys.version), build))

    def run(self, *arguments, limits=None, plugins=None):
        done = self._start(_RUN, arguments, limits, plugins)
        assert done.returncode == 0, done.stderr
        return done

    def run_until_killed(self, journal, *arguments, limits):
        """It dies after an entry in a journal whose folder matches the pattern `journal`."""
        done = self._start(_DIE.format(journal=journal) + _RUN, arguments, limits)
        assert done.returncode == -signal.SIGKILL, done.stderr

    def _start(self, program, arguments, limits, plugins=None):
        variables = environment(limits, PATH=PATH, PYTHONPATH=f"{self.folder}:{plugins or self.folder}")
        words = [sys.executable, "-c", program, *map(str, arguments)]
        return subprocess.run(words, cwd=self.folder, env=variables, capture_output=True, text=True, timeout=600)
