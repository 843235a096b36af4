"""Size a SLURM job for a command, write its script and submit it: mpirna submit [OPTIONS] call|count|index ..."""

import os
import sys
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

from mpirna.cli import call, count, index
from mpirna.cli.parsing import parse, split_at_command
from mpirna.formats.files import atomic
from mpirna.formats.remote.secrets import without_secrets
from mpirna.options.common import ReadOptions
from mpirna.slurm.commands import slurm
from mpirna.slurm.script import options_in
from mpirna.slurm.site_file import flags_in
from mpirna.slurm.submission import SubmitOptions, scripts_for
from mpirna.slurm.variables import forget_this_job

_PARSERS = {"call": call.options_from, "count": count.options_from, "index": index.options_from}
_OWNER_ONLY = 0o600
_HOLDS_SECRETS = (
    "Warning: the script holds the password or token of an address. "
    "Save it so that only its owner can read it (chmod 600), and do not pass it on."
)


def main(arguments: Sequence[str]) -> list[str]:
    """Returns the jobs' ids."""
    forget_this_job()
    own, command, words = split_at_command(SubmitOptions, "submit", __doc__, arguments, _PARSERS)
    if site_file := parse(SubmitOptions, "submit", __doc__, own).site or os.environ.get("MPIRNA_SITE"):
        names = [field.name for field in fields(SubmitOptions) if field.name not in ("site", "print")]
        own = [*flags_in(Path(site_file), names), *own]
    site, options = parse(SubmitOptions, "submit", __doc__, own), _PARSERS[command](words)
    scripts = scripts_for(command, words, options, site)
    if site.print:
        print("\n".join(scripts.values()), end="")
        if any(without_secrets(text) != text for text in scripts.values()):
            print(_HOLDS_SECRETS, file=sys.stderr)
        return []
    folder, jobs = options.local_out / "logs" if isinstance(options, ReadOptions) else Path(), list[str]()
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in scripts.items():
        with atomic(script := folder / f"mpirna-{name}.sbatch") as partial:
            partial.touch(_OWNER_ONLY, exist_ok=True)
            partial.write_bytes(os.fsencode(text))
        after = [f"--dependency=afterok:{jobs[-1]}", "--kill-on-invalid-dep=yes"] if jobs else []
        answer = slurm("sbatch", "--parsable", *options_in(text), *after, str(script.absolute()))
        jobs.append(answer.strip().partition(";")[0])
        print(f"Submitted job {jobs[-1]}: {script}")
    return jobs
