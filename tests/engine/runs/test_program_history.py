from dataclasses import astuple

import pytest

from evogrove.engine.runs.program_history import Changes, describe_difference
from evogrove.engine.store import Draw, Proposal, Settled, StoredOutcome

pytestmark = pytest.mark.anyio


def changes_of(length, rows):
    """Each row has a submission's number, parent, island and score, in the order settled."""
    stored = {}

    async def read(number):
        return stored[number]

    changes = Changes(length, read)
    for number, parent, island, score in rows:
        draw = None if parent is None else Draw(island=island, parent=parent)
        proposal = Proposal(island=island, draw=draw, summary=f"déjà  vu {number}")
        outcome = StoredOutcome(status="failed" if score is None else "scored", score=score)
        stored[number] = Settled(
            number=number, proposal=proposal, outcome=outcome, created=0, settled=0
        )
        changes.add(changes.describe(stored[number]))
    return changes


async def test_the_context_sorts_changes_by_what_they_tell_about_the_parent():
    rows = [
        (0, None, 0, 1.0),  # the seed
        (1, 0, 0, 2.0),
        (2, 1, 0, 3.0),
        (3, 2, 0, 4.0),  # the parent
        (4, 3, 0, None),
        (5, 0, 0, 0.5),
        (6, 0, 0, None),
        (7, 0, 1, 9.0),  # on another island
    ]
    changes = changes_of(2, rows)
    groups = astuple(await changes.context(parent=3, island=0))
    assert [[change[0] for change in group] for group in groups] == [[3, 2], [4], [1], [5], [6]]
    assert [change.number for change in changes.latest(0, failed=False)] == [5, 3, 2, 1]


def test_a_missing_summary_is_made_from_the_difference():
    assert describe_difference("a\nb\nc\n", "a\n\n  x = 1\n") == "lines +1 -2, first `x = 1`"


async def test_a_long_run_that_settles_out_of_order_keeps_every_change():
    parents = {0: None} | dict.fromkeys(range(200, 0, -2), 0) | {n: n + 1 for n in range(1, 200, 2)}
    changes = changes_of(
        3, [(number, parent, 0, 2.0 * number) for number, parent in parents.items()]
    )
    for number, parent in parents.items():
        gain = None if parent is None else 2.0 * (number - parent)
        wanted = (number, parent, 0, 2.0 * number, gain, f"déjà vu {number}", "")
        assert astuple(await changes.get(number)) == wanted
    assert [change.number for change in (await changes.context(0, 0)).children] == [2, 4, 6]
    assert list(changes.ancestry(199)) == [199, 200]
