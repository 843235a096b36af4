"""The help's order, and completion in real shells."""

import os
import re
import subprocess

import pexpect
import pytest

from mpirna.cli import call, count
from mpirna.cli.main import main
from mpirna.options.groups import in_groups
from mpirna.options.values import takes_program
from tests.studies import PATH


@pytest.mark.parametrize("module", [call, count])
def test_the_help_starts_with_two_examples_that_parse_and_then_the_usual_options(module, capsys):
    with pytest.raises(SystemExit):
        module.options_from(["--params", "missing.toml", "--help"])
    head, _, options = capsys.readouterr().out.partition("The usual options:\n")
    examples = re.findall(r"mpirun -np 20 mpirna \w+ (.*)", head.replace("\\\n", ""))
    assert [bool(module.options_from(example.split())) for example in examples] == [True, True]
    assert head.count("\n") < 12
    assert re.findall(r"^  (--[\w-]+)", options, re.MULTILINE)[:4] == ["--reads", "--samples", "--genome", "--gtf"]


@pytest.mark.parametrize("module", [call, count])
def test_no_option_lacks_a_group(module):
    assert all(map(takes_program, in_groups(module.options_class())["Programs"]))


@pytest.mark.parametrize(("shell", "start"), [("bash", "bash --norc"), ("zsh", "zsh -f")], ids=["bash", "zsh"])
def test_the_tab_key_completes_commands_flags_choices_and_files(shell, start, tmp_path, capsys):
    main(["completion", shell])
    (tmp_path / "script").write_text(capsys.readouterr().out)
    (tmp_path / "reference.fa").touch()
    subprocess.run([shell, "-n", tmp_path / "script"], check=True)
    variables = os.environ | {"HOME": str(tmp_path), "PATH": PATH, "TERM": "dumb"}
    terminal = pexpect.spawn(start, cwd=tmp_path, env=variables, encoding="utf-8", dimensions=(24, 300))
    if shell == "zsh":
        terminal.sendline("autoload compinit; compinit -u; setopt zle")
    terminal.sendline('eval "$(cat script)"; mpirna() { echo "typed: $*."; }')
    for keys, words in {
        "cou\t--juncti\t--genome refe\t": "count --junction-counts --genome reference.fa",
        "count --chemistry 10x-m\t": "count --chemistry 10x-multiome",
        "subm\tcall --min-de\t": "submit call --min-depth",
    }.items():
        terminal.sendline(f"mpirna {keys}")
        terminal.expect_exact(f"typed: {words}.")
    terminal.close(force=True)
