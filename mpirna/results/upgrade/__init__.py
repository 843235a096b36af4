"""All that reads what earlier releases stored in an output folder, where today's code stores it otherwise."""

from mpirna.results.upgrade.checkpoints import (
    add_missing_facts,
    reasons_for_redoing,
    rename_cohort_journal,
    split_count_marker,
)
from mpirna.results.upgrade.folders import (
    may_hold_secrets,
    methods_of_run,
    recorded_run,
    remove_secrets,
    remove_secrets_from,
    results_on_disk,
    results_without_ledger,
)

__all__ = [
    "add_missing_facts",
    "may_hold_secrets",
    "methods_of_run",
    "reasons_for_redoing",
    "recorded_run",
    "remove_secrets",
    "remove_secrets_from",
    "rename_cohort_journal",
    "results_on_disk",
    "results_without_ledger",
    "split_count_marker",
]
