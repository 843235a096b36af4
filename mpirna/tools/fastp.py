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
"""It has --dont_eval_duplication."""
_PATIENCE_SECONDS, _SLOWEST_BYTES_A_SECOND = 120, 200_000
"""Its threads are known to deadlock now and then."""
_TOTALS = {
    "trim_adaptor_reads": ("adapter_cutting", "adapter_trimmed_reads"),
    "trim_adaptor_bases": ("adapter_cutting", "adapter_trimmed_bases"),
    "trim_low_quality_reads": ("filtering_result", "low_quality_reads"),
    "trim_too_many_n_reads": ("filtering_result", "too_many_N_reads"),
    "trim_too_short_reads": ("filtering_result", "too_short_reads"),
    "trim_passed_reads": ("filtering_result", "passed_filter_reads"),
}


class Fastp(Tool):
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
        is_asked_for = bool({"-x", "--trim_poly_x"} & set(self.arguments))
        # fastp trims the tails of all four bases or of none.
        self.trims_poly_a = not (keeps_poly_a or self._keeps_poly_g or is_asked_for)
        """Whether mpirna adds the argument for that."""

    def checked_version(self) -> str:
        numbers = tuple(map(int, re.findall(r"\d+", self.version)))
        if numbers and numbers < OLDEST_VERSION:
            raise MpirnaError(f"{self.path} is fastp {self.version}, and --trim needs 0.22. Name one with --fastp.")
        return self.version

    def own_adaptors(self) -> list[list[str]]:
        """For each mate, the one that the user's arguments name, which leaves them."""
        found = [self.take_values("-a", "--adapter_sequence"), self.take_values("--adapter_sequence_r2")]
        if "auto" in (*found[0], *found[1]):
            self.refuse("an adaptor 'auto'", CHUNK_DEPENDENT)
        return [found[0], found[1] or found[0]]

    def trim(self, mates: Sequence[bytes], adaptors: Sequence[str]) -> tuple[list[bytes], dict[str, int]]:
        """The trimmed reads, and totals in which mates count apart."""
        folder, command = self.work_folder(), ["--thread", "1", "--dont_eval_duplication", "--html", "/dev/null"]
        command += ["--cut_tail"] if self._keeps_poly_g else ["--trim_poly_g", "--cut_tail"]
        command += ["--trim_poly_x"] if self.trims_poly_a else []
        for mate, (text, adaptor) in enumerate(zip(mates, adaptors, strict=True), 1):
            (folder / f"{mate}.fq").write_bytes(text)
            command += [f"--in{mate}", f"{mate}.fq", f"--out{mate}", f"trimmed{mate}.fq"]
            command += ["--adapter_sequence_r2" if mate == 2 else "--adapter_sequence", adaptor]
        launcher, seconds = self.setup.launcher, _PATIENCE_SECONDS + sum(map(len, mates)) // _SLOWEST_BYTES_A_SECOND
        words: list[Word] = ["timeout", "--foreground", "--verbose", str(seconds), self.path, *command, *self.arguments]
        launcher.with_retry(lambda: launcher.run(self.program, words, self.setup.log, cwd=folder))
        trimmed = [(folder / f"trimmed{mate + 1}.fq").read_bytes() for mate in range(len(mates))]
        # Its figures for no reads are written as -nan, which is not JSON.
        report = json.loads((folder / "fastp.json").read_text().replace("-nan", "NaN").replace(":nan", ":NaN"))
        shutil.rmtree(folder)
        totals = {name: report.get(part, {}).get(key, 0) for name, (part, key) in _TOTALS.items()}
        read, written = (sum(text.count(b"\n") for text in texts) // 4 for texts in (mates, trimmed))
        seen = report["summary"]["before_filtering"]["total_reads"]
        check_balance(self.program, {"reads were given": read, "seen": seen})
        check_balance(self.program, {"reads passed": totals["trim_passed_reads"], "were written": written})
        before, after = (report["summary"][f"{when}_filtering"]["total_bases"] for when in ("before", "after"))
        return trimmed, totals | {"trim_input_bases": before, "trim_passed_bases": after}
