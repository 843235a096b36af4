"""`--trim`: fastp, with nothing left for it to work out from a chunk."""

import json
import re
import shutil
from collections.abc import Sequence
from typing import ClassVar

from mpirna.errors import MpirnaError, check_balance
from mpirna.tools.launcher import Word
from mpirna.tools.plugins import CHUNK_DEPENDENT, OWNED, Setup, Tool

OLDEST_VERSION = (0, 22)
"""The first version that has --dont_eval_duplication."""
# fastp's threads are known to deadlock now and then, so each run has a time limit that grows with its input.
_PATIENCE_SECONDS = 120
_SLOWEST_BYTES_A_SECOND = 200_000
_LINES_PER_READ = 4
_TOTALS = {
    "trim_adaptor_reads": ("adapter_cutting", "adapter_trimmed_reads"),
    "trim_adaptor_bases": ("adapter_cutting", "adapter_trimmed_bases"),
    "trim_low_quality_reads": ("filtering_result", "low_quality_reads"),
    "trim_too_many_n_reads": ("filtering_result", "too_many_N_reads"),
    "trim_too_short_reads": ("filtering_result", "too_short_reads"),
    "trim_passed_reads": ("filtering_result", "passed_filter_reads"),
}
"""The section and the key of each total in fastp's JSON report."""


class Fastp(Tool):
    """The fastp trimmer, which is run on one chunk of reads at a time."""

    program = "fastp"
    how_to_get = "Install it (Debian: apt install fastp)"
    refused: ClassVar = {
        "-D --dedup --detect_adapter_for_pe --reads_to_process": CHUNK_DEPENDENT,
        "-i -I -o -O -m -6 -j -h -w -s -S -U --in1 --in2 --out1 --out2 --merge --phred64 --stdin --stdout --json "
        "--html --interleaved_in --thread --split --split_by_lines --umi": OWNED,
    }

    def __init__(self, setup: Setup, keeps_poly_a: bool = False) -> None:
        super().__init__(setup)
        self._keeps_poly_g = bool({"-G", "--disable_trim_poly_g"} & set(self.arguments))
        user_trims_poly_x = bool({"-x", "--trim_poly_x"} & set(self.arguments))
        # fastp trims the tails of all four bases or of none.
        self.trims_poly_a = not (keeps_poly_a or self._keeps_poly_g or user_trims_poly_x)
        """Whether mpirna adds --trim_poly_x, which trims poly-A tails."""

    def checked_version(self) -> str:
        """Return fastp's version, or raise MpirnaError if it is too old."""
        numbers = tuple(map(int, re.findall(r"\d+", self.version)))
        if numbers and numbers < OLDEST_VERSION:
            raise MpirnaError(f"{self.path} is fastp {self.version}, and --trim needs 0.22. Name one with --fastp.")
        return self.version

    def take_user_adaptors(self) -> list[list[str]]:
        """Remove the adaptors from the user's arguments, and return those of each mate.

        If none is named for the second mate, it gets the first mate's.
        """
        first_mate = self.take_values("-a", "--adapter_sequence")
        second_mate = self.take_values("--adapter_sequence_r2")
        if "auto" in first_mate or "auto" in second_mate:
            self.refuse("an adaptor 'auto'", CHUNK_DEPENDENT)
        return [first_mate, second_mate or first_mate]

    def trim(self, mates: Sequence[bytes], adaptors: Sequence[str]) -> tuple[list[bytes], dict[str, int]]:
        """Trim each mate's FASTQ text. Return the trimmed texts, and totals in which each mate counts as a read."""
        folder = self.work_folder()
        options = ["--thread", "1", "--dont_eval_duplication", "--html", "/dev/null"]
        if not self._keeps_poly_g:
            options.append("--trim_poly_g")
        options.append("--cut_tail")
        if self.trims_poly_a:
            options.append("--trim_poly_x")
        for mate, (text, adaptor) in enumerate(zip(mates, adaptors, strict=True), 1):
            (folder / f"{mate}.fq").write_bytes(text)
            options += [f"--in{mate}", f"{mate}.fq", f"--out{mate}", f"trimmed{mate}.fq"]
            options += ["--adapter_sequence_r2" if mate == 2 else "--adapter_sequence", adaptor]

        seconds = _PATIENCE_SECONDS + sum(map(len, mates)) // _SLOWEST_BYTES_A_SECOND
        time_limit = ["timeout", "--foreground", "--verbose", str(seconds)]
        command: list[Word] = [*time_limit, self.path, *options, *self.arguments]
        launcher = self.setup.launcher
        launcher.with_retry(lambda: launcher.run(self.program, command, self.setup.log, cwd=folder))
        trimmed = [(folder / f"trimmed{mate + 1}.fq").read_bytes() for mate in range(len(mates))]
        # fastp writes its figures for no reads as -nan, which is not JSON.
        report_text = (folder / "fastp.json").read_text().replace("-nan", "NaN").replace(":nan", ":NaN")
        report = json.loads(report_text)
        shutil.rmtree(folder)

        totals = {name: report.get(section, {}).get(key, 0) for name, (section, key) in _TOTALS.items()}
        given = _count_reads(mates)
        written = _count_reads(trimmed)
        summary = report["summary"]
        seen = summary["before_filtering"]["total_reads"]
        check_balance(self.program, {"reads were given": given, "seen": seen})
        check_balance(self.program, {"reads passed": totals["trim_passed_reads"], "were written": written})
        totals["trim_input_bases"] = summary["before_filtering"]["total_bases"]
        totals["trim_passed_bases"] = summary["after_filtering"]["total_bases"]
        return trimmed, totals


def _count_reads(fastqs: Sequence[bytes]) -> int:
    return sum(text.count(b"\n") for text in fastqs) // _LINES_PER_READ
