"""The report's table of calls by filter, and what it says of RNA editing."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from mpirna.formats.state.run_record import RunRecord
from mpirna.genomics.calling.calls import Calls
from mpirna.report.samples import Samples

_MEANINGS = {
    "SnpCluster": "Several SNPs lie close together, as they do where reads are misaligned.",
    "FS": "The reads with ALT favour one strand.",
    "QD": "The call's quality is low for its depth.",
    "RnaEditing": "It looks like A-to-I editing, or lies at a listed site of editing.",
    "Homopolymer": "An indel only changes the length of a run of equal bases.",
    "OneFragment": "It is no known site, and only one fragment has ALT.",
    "ReadEnd": "It is no known site, and ALT lies only near the ends of reads.",
    "LowDepth": "It has fewer reads than --min-depth.",
    "LowGQ": "Its genotype is less sure than --min-gq.",
}


class FilterTable(NamedTuple):
    meanings: dict[str, str]
    """The filters that any call has. Those of Mutect2 and of the user have an empty text."""
    calls: dict[int, Calls]
    """The calls of each sample that has any, by its place in qc.csv."""


def filter_table(run: RunRecord, samples: Samples) -> FilterTable | None:
    """Return the table, unless the run has no calls or an earlier release did not count them by filter."""
    recorded = {name: sample["calls"] for name, sample in run["samples"].items() if "calls" in sample}
    if not (recorded and all("calls_by_filter" in calls for calls in recorded.values())):
        return None
    indices = samples.indices_of(list(recorded))
    calls = {index: Calls(**found) for index, found in zip(indices, recorded.values(), strict=True)}
    present = sum(calls.values(), Calls()).calls_by_filter
    names = dict.fromkeys([*_MEANINGS, *sorted(present)])
    return FilterTable({name: _MEANINGS.get(name, "") for name in names if name in present}, calls)


def editing_advice(options: Mapping[str, Any]) -> str:
    """Say what this run has done about RNA editing, or what another could do."""
    if options.get("flag_editing"):
        return "Calls that look like RNA editing have the filter RnaEditing, and so are not among them."
    if options.get("editing_sites"):
        return "Calls at the given sites of RNA editing are not among them. --flag-editing would find others too."
    better = "--flag-editing" if options.get("caller") == "mutect2" else "--filters rna or --flag-editing"
    return f"They include RNA editing, which {better} would filter."
