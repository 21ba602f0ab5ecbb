import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evogrove.engine.errors import UserError
from evogrove.engine.programs.source.edits import apply_edits

SOURCE = """\
STEPS = 10
MAX_STEPS = 100

def solve():
    total = 0
    for i in range(STEPS):
        total = total + i
    return total
"""


def block(search, replace):
    return f"<<<<<<< SEARCH\n{search}\n=======\n{replace}\n>>>>>>> REPLACE\n"


PLAIN = block("    total = 0", "    total = 1")


@pytest.mark.parametrize(
    "edits",
    [
        PLAIN,
        PLAIN.replace("\n", "\r\n"),
        "\ufeff" + PLAIN.replace("0\n", "0  \n").replace("SEARCH", "SEARCH "),
        f"Start from one:\n```python\n{PLAIN}```\n",
        block("```python\n    total = 0\n```", "```python\n    total = 1\n```"),
        block("\n    total = 0\n", "\n    total = 1\n"),
        block("total = 0", "total = 1"),
        block("    total = 0", "    total = 5") + block("total = 5", "total = 1"),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_edits_as_models_write_them(edits, newline):
    assert apply_edits(SOURCE.replace("\n", newline), edits) == SOURCE.replace("= 0", "= 1")


def test_a_whole_line_wins_over_part_of_another():
    assert apply_edits(SOURCE, block("STEPS = 10", "STEPS = 5")).startswith(
        "STEPS = 5\nMAX_STEPS = 100\n"
    )


def test_an_empty_replacement_removes_the_lines():
    edits = "<<<<<<< SEARCH\nMAX_STEPS = 100\n=======\n>>>>>>> REPLACE"
    assert apply_edits(SOURCE, edits) == SOURCE.replace("MAX_STEPS = 100\n", "")


def test_an_underlined_heading_is_not_a_divider():
    edited = apply_edits(SOURCE, block("STEPS = 10", '"""\nNotes\n=====\n"""\nSTEPS = 10'))
    assert edited == '"""\nNotes\n=====\n"""\n' + SOURCE


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        (block("for j in range(STEP):", "x"), r"(?s)nowhere.* 6 \|     for i in range\(STEPS\):"),
        (block("MAX_STEPS = 1", "MAX_STEPS = 2"), "nowhere"),
        (block("  total = 0", "  total = 1\n  more = 2"), "nowhere"),
        (block("total =", "sum ="), r"(?s)2 places.* 5 \|.* 7 \|"),
        (PLAIN + PLAIN, "Edit 2 .*nowhere"),
        (block("STEPS = 10", "STEPS = 10"), "change nothing"),
        (block("", "x = 1"), "nothing to search for"),
        ("total = 1", "0 SEARCH/REPLACE blocks"),
        (PLAIN.replace("=======\n", ""), "exactly one ======="),
        (PLAIN.replace(">>>>>>> REPLACE", ""), "no >>>>>>> REPLACE"),
        (PLAIN + PLAIN.replace("<<<<<<< SEARCH", ""), "Line 10 .*out of turn"),
    ],
)
def test_an_edit_that_cannot_be_placed_is_explained(edits, message):
    with pytest.raises(UserError, match=message):
        apply_edits(SOURCE, edits)


def test_overlapping_matches_are_ambiguous():
    with pytest.raises(UserError, match="2 places"):
        apply_edits("a\na\na\n", block("a\na", "b"))


line = st.text(r"ab1 =.*\[(", min_size=1, max_size=6).map(lambda text: f"x{text};")


@settings(derandomize=True, deadline=None)
@given(st.lists(line, min_size=1, unique=True), st.lists(line, min_size=1), st.data())
def test_any_run_of_distinct_lines_can_be_replaced(lines, new, data):
    start = data.draw(st.integers(0, len(lines) - 1))
    end = data.draw(st.integers(start + 1, len(lines)))
    new = [*new, "added"]
    edited = apply_edits("\n".join(lines), block("\n".join(lines[start:end]), "\n".join(new)))
    assert edited.split("\n") == lines[:start] + new + lines[end:]


pieces = st.sampled_from([*PLAIN.split("\n"), "```", " "]) | st.text(max_size=4)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.sampled_from([SOURCE, ""]), st.lists(pieces, max_size=3), st.lists(pieces, max_size=3))
def test_any_edits_change_the_program_or_are_a_user_error(source, search, replace):
    try:
        edited = apply_edits(source, block("\n".join(search), "\n".join(replace)))
    except UserError:
        return
    assert edited != source
