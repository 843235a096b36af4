"""Write a finished run's report.html again, from its run.json, qc.csv, qc.h5 and trace.h5."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mpirna.cli.parsing import parse
from mpirna.errors import MpirnaError, UsageError
from mpirna.formats.state.run_record import read_run
from mpirna.parallel.environment import launched_ranks


@dataclass
class ReportOptions:
    """The argument of `mpirna report`."""

    out: Path = field(
        metadata={"args": ["out"], "type": Path, "metavar": "OUT", "help": "the folder that call or count wrote"}
    )


def main(arguments: Sequence[str]) -> Path:
    """Write the report, and return its path."""
    out = parse(ReportOptions, "report", __doc__, arguments).out
    if launched_ranks() > 1:
        raise UsageError("'mpirna report' is one process. Start it without mpirun.")
    if str(out).lower().startswith("s3:/"):
        raise UsageError("'mpirna report' takes a folder on disk. Copy run.json, qc.csv, qc.h5 and trace.h5 into one.")
    from mpirna.report.page import write_report
    from mpirna.report.trace import StoredTasks
    from mpirna.results import upgrade
    from mpirna.results.custodian import LEDGER

    run = read_run(out / "run.json")
    page = out / "report.html"
    if page.is_file() and page.stat().st_size and b"mpirna" not in page.read_bytes():
        raise MpirnaError(f"{page}: mpirna did not write this file, and would overwrite it. Move it away.")
    if not (out / ".mpirna" / LEDGER).exists():
        upgrade.remove_secrets(out, upgrade.results_on_disk(out, run.get("command", "")))
        run = read_run(out / "run.json")
    tasks = StoredTasks(out / "trace.h5")
    try:
        run["methods"] = upgrade.methods_of_run(run, page)
        write_report(run, out / "qc.csv", tasks, page)
    except (KeyError, ValueError) as error:
        raise MpirnaError(
            f"{out}: qc.csv or run.json is not as mpirna wrote it ({error!r}). Run the command that wrote them again."
        ) from error
    print(page)
    return page
