import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from evogrove.engine.programs.source.fingerprint import fingerprint

PROGRAM = "def solve():\n    return [1, 'a']\n"


@pytest.mark.parametrize(
    "other",
    [
        '"""A module."""\ndef solve():\n    """Solves."""\n    return [1, "a"]  # done',
        "\ufeffdef solve( ):\r\n\r\n\treturn [\r\n1,\r\n'a',\r\n]\r\n",
    ],
)
def test_comments_docstrings_and_layout_do_not_count(other):
    assert fingerprint(other) == fingerprint(PROGRAM)


@pytest.mark.parametrize(("old", "new"), [("1", "1.0"), ("'a'", "'a '"), ("solve", "run")])
def test_any_change_of_meaning_counts(old, new):
    assert fingerprint(PROGRAM.replace(old, new)) != fingerprint(PROGRAM)


@settings(derandomize=True, deadline=None)
@given(st.text())
@example("\0")
@example("'\ud800'")
@example("(" * 5000)
@example("1" + "+1" * 100_000)
@example("-" * 100_000 + "1")
@example("x = 0x" + "f" * 10_000)
def test_any_text_has_a_fingerprint_of_its_own(text):
    assert fingerprint(text) == fingerprint(text) != fingerprint(text + "\n)")
