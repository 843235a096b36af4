"""Random regions, the plain forward algorithm that scores them in double precision, and a way to call the kernel."""

import ctypes
import itertools
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

LETTERS = np.frombuffer(b"ACGT", np.uint8)
N = ord("N")
GATK_CAP = 4.5
GATK_DROPS_BELOW = -8


class Read(NamedTuple):
    bases: np.ndarray
    qualities: np.ndarray
    insertion_penalties: np.ndarray
    deletion_penalties: np.ndarray
    extension_penalties: np.ndarray


class _CRead(ctypes.Structure):
    _fields_ = [("length", ctypes.c_int32), *((name, ctypes.c_void_p) for name in Read._fields)]


class _CHaplotype(ctypes.Structure):
    _fields_ = [("length", ctypes.c_int32), ("bases", ctypes.c_void_p)]


class Kernel:
    def __init__(self, path):
        self._library = ctypes.CDLL(str(path))
        self._library.pairhmm_form.restype = ctypes.c_void_p
        self._library.pairhmm_form_name.restype = ctypes.c_char_p
        self._library.pairhmm_score.restype = ctypes.c_bool
        addresses = itertools.takewhile(bool, map(self._library.pairhmm_form, itertools.count()))
        forms = map(ctypes.c_void_p, addresses)
        self.forms = {self._library.pairhmm_form_name(form).decode(): form for form in forms}

    def score(self, form, reads, haplotypes):
        c_reads = [_CRead(len(read.bases), *(array.ctypes.data for array in read)) for read in reads]
        c_haplotypes = [_CHaplotype(len(bases), bases.ctypes.data) for bases in haplotypes]
        likelihoods = np.full((len(reads), len(haplotypes)), np.nan)
        assert self._library.pairhmm_score(
            self.forms[form],
            (_CRead * len(reads))(*c_reads),
            len(reads),
            (_CHaplotype * len(haplotypes))(*c_haplotypes),
            len(haplotypes),
            ctypes.c_void_p(likelihoods.ctypes.data),
        )
        return likelihoods


def plain_forward(read, haplotypes):
    """Return the read's log10 likelihood on each haplotype, from every cell of GATK's model."""
    lengths = np.array([len(bases) for bases in haplotypes])
    columns = np.zeros((len(haplotypes), lengths.max() + 1), np.uint8)
    for row, bases in zip(columns, haplotypes, strict=True):
        row[1 : len(bases) + 1] = bases
    match = np.zeros(columns.shape)
    insertion = np.zeros(columns.shape)
    deletion = np.ones(columns.shape) / lengths[:, None]
    probabilities = [10 ** (phred / -10) for phred in read[1:]]
    for base, error, open_insertion, open_deletion, extend in zip(read.bases, *probabilities, strict=True):
        agrees = (columns == base) | (columns == N) | (base == N)
        diagonal = match * (1 - open_insertion - open_deletion) + (insertion + deletion) * (1 - extend)
        insertion = match * open_insertion + insertion * extend
        match = np.zeros(columns.shape)
        match[:, 1:] = diagonal[:, :-1] * np.where(agrees, 1 - error, error / 3)[:, 1:]
        deletion = lfilter([0, open_deletion], [1, -extend], match)
    totals = np.where(columns > 0, match + insertion, 0).sum(axis=1)
    return np.log10(np.maximum(totals, 1e-300))


def after_gatks_cap(likelihoods):
    return np.maximum(likelihoods, likelihoods.max(axis=1, keepdims=True) - GATK_CAP)


def random_region(seed, read_length, haplotype_count, read_count):
    """Return reads of at most that length, and haplotypes that differ as those of one locus do."""
    rng = np.random.default_rng(seed)
    reference = _with_repeats(rng, max(1, read_length + rng.integers(-5, 150)))
    haplotypes = [reference]
    while len(haplotypes) < haplotype_count:
        haplotypes.append(_changed(rng, haplotypes[rng.integers(len(haplotypes))], rng.integers(1, 4)))
    lengths = rng.integers(1, read_length + 1, read_count - 1)
    reads = [_read_from(rng, haplotypes[rng.integers(haplotype_count)], length) for length in lengths]
    # GATK drops a long read with many poor bases, so one of full length is clean.
    clean_read = read_of(reference[-read_length:], quality=35)
    return [clean_read, *reads], haplotypes


def read_of(bases, quality=40):
    """Return a read with one quality, and with GATK's usual penalties."""
    return Read(bases, *(np.full(len(bases), phred, np.uint8) for phred in (quality, 40, 40, 10)))


def _with_repeats(rng, length):
    parts = []
    while sum(map(len, parts)) < length:
        unit = rng.choice(LETTERS, rng.choice([1, 2, 3, 7, 30]))
        parts.append(np.tile(unit, rng.integers(2, 40 // len(unit) + 3)))
        parts.append(rng.choice(LETTERS, rng.integers(60)))
    return np.concatenate(parts)[:length].copy()


def _changed(rng, bases, change_count):
    for _ in range(change_count):
        position = rng.integers(len(bases))
        gap = rng.choice([1, 1, 2, 3, 6, 9, 25])
        new_bases, removed_count = [
            (rng.choice(LETTERS, 1), 1),
            (rng.choice(LETTERS, 1), 1),
            (np.full(gap, N, np.uint8), gap),
            (rng.choice(LETTERS, gap), 0),
            (bases[position : position + gap], 0),
            (bases[position : position + 1], gap + 1),
        ][rng.integers(6)]
        bases = np.concatenate([bases[:position], new_bases, bases[position + removed_count :]])
    return bases


def _read_from(rng, haplotype, length):
    # Some reads hang over an end of their haplotype.
    source = np.concatenate([rng.choice(LETTERS, 3), haplotype, rng.choice(LETTERS, length + 3)])
    start = rng.integers(max(1, len(haplotype) + 7 - length))
    bases = _changed(rng, source[start : start + length], rng.choice([0, 0, 0, 1, 1, 2, 5]))[:length].copy()

    def phred(low, high):
        return rng.integers(low, high + 1, len(bases)).astype(np.uint8)

    qualities = phred(*[(35, 41), (18, 60), (6, 41), (6, 12)][rng.choice(4, p=[0.5, 0.2, 0.2, 0.1])])
    if rng.random() < 0.2:
        qualities[: rng.integers(40)] = 6
    lowest_penalty = rng.choice([39, 39, 25, 10])
    return Read(bases, qualities, phred(lowest_penalty, 45), phred(lowest_penalty, 45), phred(10, 10))
