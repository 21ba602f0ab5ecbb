from dataclasses import astuple

from evogrove.engine.runs.program_history import Change, Changes, describe_difference


def test_the_context_sorts_changes_by_what_they_tell_about_the_parent():
    changes = Changes(length=2)
    rows = [
        (None, 0, 1.0, None),  # 0: the seed
        (0, 0, 2.0, 1.0),
        (1, 0, 3.0, 1.0),
        (2, 0, 4.0, 1.0),  # 3: the parent
        (3, 0, None, None),
        (0, 0, 0.5, -0.5),
        (0, 0, None, None),
        (0, 1, 9.0, 8.0),  # on another island
    ]
    for number, (parent, island, score, gain) in enumerate(rows):
        changes.add(Change(number, parent, island, score, gain, "", ""))
    groups = astuple(changes.context(parent=3, island=0))
    assert [[change[0] for change in group] for group in groups] == [[3, 2], [4], [1], [5], [6]]
    assert [change.number for change in changes.latest(0, failed=False)] == [5, 3, 2, 1]


def test_a_missing_summary_is_made_from_the_difference():
    assert describe_difference("a\nb\nc\n", "a\n\n  x = 1\n") == "lines +1 -2, first `x = 1`"


def test_a_long_run_that_settles_out_of_order_keeps_every_change():
    changes, added = Changes(3), {}
    for number in (0, *range(200, 0, -2), *range(1, 200, 2)):
        parent = None if number == 0 else number + 1 if number % 2 else 0
        added[number] = Change(number, parent, 0, number / 3, None, f"déjà vu {number}", "")
        changes.add(added[number])
    assert {number: changes.by_number[number] for number in added} == added
    assert [change.number for change in changes.context(0, 0).children] == [2, 4, 6]
    assert [change.number for change in changes.ancestry(199)] == [199, 200]
