"""mpirna's PairHMM against the plain forward algorithm."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from mpirna.tools.gatk import pairhmm
from tests.tools.pairhmm_oracle import (
    GATK_DROPS_BELOW,
    LETTERS,
    Kernel,
    Read,
    after_gatks_cap,
    plain_forward,
    random_region,
    read_of,
)

TOLERANCE = 0.001
# Each shape is a seed, the longest read, and the numbers of haplotypes and of reads.
SHAPES = [
    *((seed, length, 1 + seed % 3, 20) for seed, length in enumerate([1, 2, 3, 10, 23, 24, 25, 40])),
    *((seed, 101, count, 18) for seed, count in enumerate([1, 2, 4, 8, 15, 16, 17, 33], 100)),
    *((seed, 63, 6, 33) for seed in range(200, 212)),
    (300, 50, 300, 8),
    (301, 151, 128, 3),
    (302, 650, 1, 17),
    (303, 650, 20, 5),
]


@pytest.fixture(scope="module")
def kernel():
    return Kernel(os.environ.get("PAIRHMM_UNDER_TEST", pairhmm.LIBRARY))


def check_against_plain_forward(kernel, reads, haplotypes):
    """Return how many reads GATK would use."""
    expected = np.array([plain_forward(read, haplotypes) for read in reads])
    first, *others = (kernel.score(form, reads, haplotypes) for form in kernel.forms)
    assert all(other.tobytes() == first.tobytes() for other in others)
    assert np.isfinite(first).all()
    is_used = expected.max(axis=1) >= GATK_DROPS_BELOW
    assert np.abs(after_gatks_cap(first) - after_gatks_cap(expected))[is_used].max(initial=0) < TOLERANCE
    assert (first[~is_used] < GATK_DROPS_BELOW + TOLERANCE).all()
    return is_used.sum()


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_kernel_gives_the_likelihoods_that_gatk_uses_in_every_form(kernel, shape):
    assert check_against_plain_forward(kernel, *random_region(*shape)) > 0


@pytest.mark.thorough
def test_many_more_regions_agree(kernel):
    shapes = [(seed, 20 + seed % 140, 1 + seed % 37, 17) for seed in range(1000, 1200)] + [(1200, 650, 300, 2)]
    assert sum(check_against_plain_forward(kernel, *random_region(*shape)) for shape in shapes) > 1000


def test_kernel_follows_a_deletion_that_leads_past_the_end_of_a_window(kernel):
    haplotype = np.random.default_rng(0).choice(LETTERS, 300)
    read = read_of(haplotype[np.r_[20:60, 100:140]])
    read.deletion_penalties[39] = 6
    read.extension_penalties[39] = 1
    assert check_against_plain_forward(kernel, [read], [haplotype]) == 1


def test_kernel_scores_again_when_no_haplotype_has_all_of_a_reads_alleles(kernel):
    reference = np.random.default_rng(1).choice(LETTERS[:2], 200)
    sites = np.arange(50, 130, 10)
    haplotypes = [reference.copy() for _ in sites]
    for haplotype, site in zip(haplotypes, sites, strict=True):
        haplotype[site] = ord("T")
    bases = reference.copy()
    bases[sites[:3]] = ord("T")
    assert check_against_plain_forward(kernel, [read_of(bases[40:140], quality=22)], haplotypes) == 1


def test_kernel_survives_empty_and_arbitrary_input(kernel):
    rng = np.random.default_rng(2)

    def noise(length):
        return rng.integers(256, size=length).astype(np.uint8)

    reads = [Read(*(noise(length) for _ in Read._fields)) for length in (0, 1, 30, 5000)]
    haplotypes = [noise(length) for length in (0, 1, 17, 3000)]
    for form in kernel.forms:
        assert np.isfinite(kernel.score(form, reads, haplotypes)).all()
        assert np.isfinite(kernel.score(form, reads, haplotypes[:1])).all()
        assert kernel.score(form, [], haplotypes).shape == (0, 4)
        assert kernel.score(form, reads, []).shape == (4, 0)


def test_every_form_that_this_cpu_can_run_is_offered_and_the_widest_comes_first(kernel):
    flags = Path("/proc/cpuinfo").read_text().split()
    expected = [form for form, flag in (("AVX-512", "avx512f"), ("AVX2", "avx2")) if flag in flags]
    assert list(kernel.forms) == [*expected, "portable"]


@pytest.mark.thorough
def test_the_same_tests_pass_under_the_address_sanitizer(tmp_path):
    library = tmp_path / "sanitized.so"
    flags = [
        "-O1",
        "-ffp-contract=off",
        "-fsanitize=address,undefined",
        "-fno-sanitize-recover=all",
        "-shared",
        "-fPIC",
    ]
    subprocess.run(["cc", *flags, *pairhmm.LIBRARY.parent.glob("*.c"), "-lm", "-o", library], check=True)
    runtime = subprocess.check_output(["cc", "-print-file-name=libasan.so"], text=True).strip()
    variables = {"LD_PRELOAD": runtime, "ASAN_OPTIONS": "detect_leaks=0", "PAIRHMM_UNDER_TEST": str(library)}
    command = [sys.executable, "-m", "pytest", __file__, "--noconftest", "-s", "-k", "test_kernel_"]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("version", "arguments", "reason"),
    [
        ("4.6.2.0", [], ""),
        ("4.6.2.0", ["--min-pruning", "3", "--max-reads-per-alignment-start", "0"], ""),
        ("4.6.2.0", ["--phred-scaled-global-read-mismapping-rate", "90"], "sets --phred-scaled-global"),
        ("4.6.2.0", ["-pairHMM", "LOGLESS_CACHING"], "sets -pairHMM"),
        ("4.6.2.0", ["--dragen-mode=true"], "sets --dragen-mode"),
        ("4.7.0.0", [], "this is 4.7.0.0"),
    ],
)
def test_ours_serves_only_where_its_bounds_are_known_to_hold(version, arguments, reason):
    found = pairhmm.why_ours_cannot_serve(version, arguments)
    assert reason in found and bool(found) == bool(reason)
