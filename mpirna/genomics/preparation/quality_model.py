"""The statistics of base quality recalibration."""

import math
from itertools import pairwise

import numpy as np

from mpirna.formats.arrays import Floats, Ints

QUALITIES = 94
QUANTIZING_LEVELS = 16

_CANDIDATES = np.arange(1, 61)
_PRIOR_DEVIATION = 0.5
_FURTHEST_FROM_PRIOR = 40
_MAX_TRIALS = 2**31 - 2
_MAX_ERRORS = 2**31 - 1
_HIGHEST_UNINTERESTING_QUALITY = 6


def error_rate(quality: int) -> float:
    return math.pow(10.0, quality / -10.0)


def empirical_qualities(observations: Ints, errors: Ints, priors: Floats | Ints) -> Ints:
    """Return the most probable whole quality of each cell, under a binomial likelihood and a normal prior."""
    trials = observations + 2.0
    failures = errors + 1.0
    # GATK scales larger counts down to fit 32 bits.
    failures = np.where(trials > _MAX_TRIALS, np.floor(failures * (_MAX_TRIALS / trials) + 0.5), failures)
    trials = np.minimum(trials, _MAX_TRIALS)
    best = np.zeros(len(trials), np.int64)
    best_score = np.full(len(trials), -np.inf)
    for quality in _CANDIDATES.tolist():
        distance = np.minimum(np.abs(np.trunc(quality - priors)), _FURTHEST_FROM_PRIOR)
        rate = error_rate(quality)
        score = failures * math.log(rate) + (trials - failures) * math.log1p(-rate)
        score -= (distance / _PRIOR_DEVIATION) ** 2 / 2
        best[score > best_score] = quality
        best_score = np.maximum(score, best_score)
    return best


def mean_quality(observations_by_quality: Ints) -> float:
    """Return the quality of the mean error rate, to the report's four decimals."""
    expected = sum(count * error_rate(quality) for quality, count in enumerate(observations_by_quality.tolist()))
    return round(-10 * math.log10(expected / int(observations_by_quality.sum())), 4)


def quantize(histogram: list[int]) -> list[int]:
    """Map each quality to one of 16 levels, by merging the neighbouring ranges that lose least."""

    def pooled_rate(start: int, stop: int) -> float:
        """Return the error rate of a range of qualities, or zero if it has no observations."""
        errors = sum(min(int(histogram[q] * error_rate(q)), _MAX_ERRORS) for q in range(start, stop))
        observations = sum(histogram[start:stop])
        return (errors + 1) / (observations + 1) if observations else 0.0

    def loss(start: int, stop: int) -> float:
        """Return how much accuracy is lost if a range of qualities gets one error rate."""
        rate = pooled_rate(start, stop)
        weighed = (q for q in range(max(start, _HIGHEST_UNINTERESTING_QUALITY + 1), stop) if histogram[q])
        return sum(abs(math.log10(error_rate(q)) - math.log10(rate)) * histogram[q] for q in weighed)

    def level(start: int, stop: int) -> int:
        """Return the quality that stands for a range of qualities."""
        if stop - start == 1:
            return start
        rate = pooled_rate(start, stop)
        if not rate:
            return QUALITIES - 1
        rounded = int(0.5 - 10 * math.log10(rate))
        return max(1, min(rounded, QUALITIES - 1))

    edges = list(range(QUALITIES + 1))
    while len(edges) > QUANTIZING_LEVELS + 1:
        inner_edges = range(1, len(edges) - 1)
        cheapest = min(inner_edges, key=lambda index: loss(edges[index - 1], edges[index + 1]))
        del edges[cheapest]
    return [level(start, stop) for start, stop in pairwise(edges) for _ in range(start, stop)]
