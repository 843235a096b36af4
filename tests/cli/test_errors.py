import pickle

import pytest

from mpirna.errors import LostWorkError, MpirnaError, Problems, SeveralErrors, UsageError

ERRORS = [LostWorkError("a file is gone"), SeveralErrors([MpirnaError("one"), UsageError("two")])]


@pytest.mark.parametrize("error", ERRORS, ids=lambda error: type(error).__name__)
def test_an_error_reads_the_same_on_another_rank(error):
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


def test_a_noted_error_gives_its_advice_once():
    problems = Problems()
    with problems.noting("sample a: "):
        raise ERRORS[0]
    assert str(problems[0]) == f"sample a: {ERRORS[0]}"
