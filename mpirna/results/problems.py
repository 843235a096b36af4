"""What is wrong with a library, in plain words."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from statistics import median_low

from mpirna.genomics.alleles.identity import DIFFERENT
from mpirna.inputs.study import Study
from mpirna.report.samples import LOWEST_UNIQUE_SHARE
from mpirna.results.tables import Facts
from mpirna.runtime.job import Job

MAX_RRNA, MAX_ADAPTORS, MAX_BIAS, MIN_Q30, MAX_CONTAMINATION = 0.1, 0.1, 2.5, 0.7, 0.03
MAX_INTERGENIC, MAX_MORE_INTERGENIC = 0.3, 0.1
"""The second is beside the run's usual share, since that depends on the annotation."""
MAX_DROPPED, MIN_READS = 0.3, 200


def with_problems(facts: Mapping[int, Facts], study: Study, job: Job) -> dict[int, Facts]:
    """Each cause is also told once."""
    samples, found = defaultdict[str, list[int]](list), dict(facts)
    usual = median_low([own["intergenic_share"] for own in facts.values() if "intergenic_share" in own] or [0])
    for number in study.samples:
        problems = list(_problems(facts[number], min(MAX_INTERGENIC, 2 * usual + MAX_MORE_INTERGENIC)))
        text = "; ".join(f"{sign}, which suggests {cause}" for sign, cause in problems)
        found[number] = {**facts[number], "problems": text}
        for _, cause in problems:
            samples[cause].append(number)
    for cause, numbers in samples.items():
        job.progress.say(f"{study.names_of(numbers)}: QC suggests {cause}. See the report")
    return found


def _problems(facts: Facts, most_intergenic: float) -> Iterator[tuple[str, str]]:
    """Each as its sign and its likely cause."""

    def figure(name: str) -> float:
        return facts.get(name) or 0.0

    is_droplets = "cells" in facts
    if doubt := facts.get("identity_doubt"):
        yield f"it {doubt.replace(';', ',')}", "a swap or a wrong label"
    if facts.get("genotypes_verdict") == DIFFERENT:
        yield "its reads do not fit its genotypes", "a swap or a wrong label"
    if figure("contamination") >= MAX_CONTAMINATION:
        yield f"about {figure('contamination'):.0%} of its reads have another's alleles", "contamination"
    if figure("input_reads") < MIN_READS:
        return
    aligned = figure("input_reads") - figure("dropped_reads")
    if (dropped := figure("dropped_reads") / figure("input_reads")) >= MAX_DROPPED:
        yield f"{dropped:.0%} of reads were dropped before alignment", "adaptor dimers, or too strict a filter"
    if figure("uniquely_mapped") < LOWEST_UNIQUE_SHARE * aligned and figure("rrna_share") < MAX_RRNA:
        yield (
            f"only {figure('uniquely_mapped') / aligned:.0%} of reads map uniquely",
            "foreign, short or repetitive RNA",
        )
    # Many annotations have no genes on the organelles.
    if figure("intergenic_share") - figure("mito_share") - figure("plastid_share") >= most_intergenic:
        yield f"{figure('intergenic_share'):.0%} of reads lie between genes", "DNA"
    if figure("three_prime_bias") >= MAX_BIAS and not is_droplets:
        yield f"genes are covered {figure('three_prime_bias'):.1f} times as deeply at the 3' end", "degraded RNA"
    if figure("rrna_share") >= MAX_RRNA:
        yield f"{figure('rrna_share'):.0%} of reads are rRNA", "that its removal failed"
    if figure("adaptor_share") >= MAX_ADAPTORS and "trim_passed_reads" not in facts and not is_droplets:
        yield f"{figure('adaptor_share'):.0%} of reads run into an adaptor", "read-through that --trim would remove"
    if facts.get("q30_share", 1) < MIN_Q30:
        yield f"only {figure('q30_share'):.0%} of bases reach quality 30", "a poor sequencing run"
    used, inferred = facts.get("strandedness"), facts.get("inferred_strandedness", "unclear")
    if used and inferred not in (used, "unclear"):
        sign = f"it was counted as {used}, but with {figure('sense_share'):.0%} sense reads it looks {inferred}"
        yield sign, "the wrong strandedness"
