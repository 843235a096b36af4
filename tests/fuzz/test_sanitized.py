"""Our parsers on damaged input, with the kernels compiled under AddressSanitizer."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig

import pytest

from tests.once import made_once
from tests.pipelines import ROOT, run_stock


@pytest.fixture(scope="module")
def sanitized(shared_folder):
    """Runs Python on a copy of the package, built from the C files that bin/setup left."""

    def build(folder):
        package = shutil.copytree(ROOT / "mpirna", folder / "mpirna", ignore=shutil.ignore_patterns("*.so"))
        options = ["-shared", "-fPIC", "-fsanitize=address", "-O0", "-w", "-I", sysconfig.get_path("include")]
        for kernel in package.rglob("*.pyx"):
            run_stock("cc", *options, kernel.with_suffix(".c"), "-o", kernel.with_suffix(".so"))

    folder = made_once(shared_folder / "sanitized", build)
    # The C++ library too, or the sanitizer fails on the first C++ exception.
    libraries = [run_stock("cc", f"-print-file-name={name}").strip() for name in ("libasan.so", "libstdc++.so.6")]
    variables = {"LD_PRELOAD": " ".join(libraries), "ASAN_OPTIONS": "detect_leaks=0", "PYTHONMALLOC": "malloc"}
    variables = os.environ | variables | {"PYTHONPATH": str(ROOT)}

    def run(*words):
        return subprocess.run(
            [sys.executable, *map(str, words)], cwd=folder, env=variables, capture_output=True, text=True
        )

    return run


@pytest.mark.thorough
@pytest.mark.parametrize("rounds", [300, 10_000])
def test_damage_gives_a_result_or_an_error(sanitized, tmp_path, rounds):
    overrun = "from mpirna.formats._records import *; copy_heads(np.zeros(35, np.uint8), np.zeros(1, np.int64))"
    assert "heap-buffer-overflow" in sanitized("-c", overrun).stderr, "the sanitizer does not watch the kernels"

    done = sanitized("-m", "tests.fuzz.parsers", tmp_path, rounds, rounds)
    assert done.returncode == 0, f"{done.stderr}\nThe input is in {tmp_path / 'fuzzed'}"
    outcomes = json.loads(done.stdout)
    assert len(outcomes) == 14
    assert all(min(counts.values()) > 0 for counts in outcomes.values()), outcomes
