"""The errors that users see."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

MAX_PROBLEMS_SHOWN = 50


class MpirnaError(Exception):
    """Bad input or a failed tool. The message names the file, the place and the fix."""

    exit_status = 1


class UsageError(MpirnaError):
    """A command line that cannot be right, whatever the files hold."""

    exit_status = 2


class SampleFailedError(Exception):
    """All ranks raise it to leave a sample that has failed, in a run that keeps going."""


class LostWorkError(MpirnaError):
    """Something that the run made or counted is not as it was."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"{what}. Was a file in --scratch or --out removed or damaged? The same command redoes what is missing."
        )


def check_balance(place: str, account: Mapping[str, int]) -> None:
    """`account` has what went in and what came out, each under the words that follow its number."""
    if len(set(account.values())) > 1:
        raise LostWorkError(f"{place}: " + ", but ".join(f"{number:,} {what}" for what, number in account.items()))


class Problems(list[MpirnaError]):
    """Errors that are told in one list, so that one round of fixes is enough."""

    @contextmanager
    def noting(self, prefix: str = "") -> Iterator[None]:
        try:
            yield
        except MpirnaError as error:
            self.extend(type(problem)(f"{prefix}{problem}") for problem in getattr(error, "problems", [error]))

    def raise_any(self) -> None:
        if len(self) == 1:
            raise self[0]
        if self:
            raise SeveralErrors(self)


class SeveralErrors(MpirnaError):
    def __init__(self, problems: list[MpirnaError]) -> None:
        lines = [f"{len(problems):,} problems:", *map(str, problems[:MAX_PROBLEMS_SHOWN])]
        if hidden := problems[MAX_PROBLEMS_SHOWN:]:
            lines.append(f"and {len(hidden):,} more.")
        super().__init__("\n  - ".join(lines))
        self.problems, self.exit_status = problems, min(problem.exit_status for problem in problems)
