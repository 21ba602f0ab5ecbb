import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evogrove.engine.errors import UserError
from evogrove.engine.programs.source.markers import check_blocks, has_blocks

PROGRAM = """\
top = 1
# EVOLVE-BLOCK-START
first = 1
# EVOLVE-BLOCK-END
middle = 1
    // EVOLVE-BLOCK-START: the second
second = 1
    // EVOLVE-BLOCK-END
last = 1
"""
lines = st.text(st.characters(exclude_characters="\n"))


@settings(derandomize=True, max_examples=50)
@given(st.lists(lines, max_size=4), st.sampled_from(["first = 1", "second = 1"]))
def test_anything_may_stand_inside_a_block(new, old):
    check_blocks(PROGRAM, PROGRAM.replace(old, "\n".join(new)))


def test_blank_lines_and_line_ends_are_no_change():
    check_blocks(PROGRAM, PROGRAM.replace("\n", "  \r\n\n"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("top = 1", "top = 2", "Line 1 is 'top = 2' where the fixed part has 'top = 1'"),
        ("middle = 1", "  middle = 1", "Line 5"),
        ("last = 1\n", "", "The program ends where the fixed part has 'last = 1'"),
        ("last = 1\n", "last = 1\nmore = 1", "Line 10 is 'more = 1' where the fixed part ends"),
        ("# EVOLVE-BLOCK-START\n", "", "Line 2"),
        ("# EVOLVE-BLOCK-END\n", "", "has 'middle = 1'"),
        ("last = 1", "# EVOLVE-BLOCK-START\n# EVOLVE-BLOCK-END\nlast = 1", "Line 9"),
    ],
)
def test_a_change_outside_the_blocks_is_refused(old, new, message):
    with pytest.raises(UserError, match=message):
        check_blocks(PROGRAM, PROGRAM.replace(old, new))


def test_a_mention_of_a_marker_fixes_nothing():
    initial = "# This file has no EVOLVE-BLOCK-START line.\nx = 1\n"
    assert not has_blocks(initial)
    check_blocks(initial, "y = 2\n")
