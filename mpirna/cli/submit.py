"""Size a SLURM job for a command, write its script and submit it: mpirna submit [OPTIONS] call|count|index ..."""

import os
import sys
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

from mpirna.cli import call, count, index
from mpirna.cli.parsing import parse, split_at_command, with_params_written_out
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
    """Submit the command's jobs, and return their ids. With --print, only print their scripts."""
    forget_this_job()
    submit_words, command, command_words = split_at_command(SubmitOptions, "submit", __doc__, arguments, _PARSERS)
    site = _submit_options(submit_words)
    options = _PARSERS[command](command_words)
    if isinstance(options, ReadOptions) and options.params:
        # The job is sized for today's settings, and the file may be edited while it waits.
        command_words = with_params_written_out(type(options), command, command_words)
    scripts = scripts_for(command, command_words, options, site)
    if site.print:
        print("\n".join(scripts.values()), end="")
        if any(without_secrets(text) != text for text in scripts.values()):
            print(_HOLDS_SECRETS, file=sys.stderr)
        return []

    folder = options.local_out / "logs" if isinstance(options, ReadOptions) else Path()
    folder.mkdir(parents=True, exist_ok=True)
    job_ids: list[str] = []
    for name, text in scripts.items():
        script = folder / f"mpirna-{name}.sbatch"
        with atomic(script) as partial:
            partial.touch(_OWNER_ONLY, exist_ok=True)
            partial.write_bytes(os.fsencode(text))
        dependency = [f"--dependency=afterok:{job_ids[-1]}", "--kill-on-invalid-dep=yes"] if job_ids else []
        answer = slurm("sbatch", "--parsable", *options_in(text), *dependency, str(script.absolute()))
        # sbatch answers with ID or ID;CLUSTER.
        job_id = answer.strip().partition(";")[0]
        job_ids.append(job_id)
        print(f"Submitted job {job_id}: {script}")
    return job_ids


def _submit_options(words: Sequence[str]) -> SubmitOptions:
    """Return the options of `submit` itself, from its words and from any site file."""
    site_file = parse(SubmitOptions, "submit", __doc__, words).site or os.environ.get("MPIRNA_SITE")
    if site_file:
        names = [field.name for field in fields(SubmitOptions) if field.name not in ("site", "print")]
        # The file's flags come first, so that those of the command line override them.
        words = [*flags_in(Path(site_file), names), *words]
    return parse(SubmitOptions, "submit", __doc__, words)
