import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evogrove.engine.concepts.names import MAX_CONCEPTS
from evogrove.engine.concepts.tree import GrowingTree
from evogrove.engine.errors import UserError

KNOWN = ["optimisation/gradient/slsqp", "init/hex-grid", "init/random-restarts", "search/annealing"]


def tree_of(*paths):
    tree = GrowingTree()
    for path in paths:
        tree.add(path)
    return tree


def paths_of(tree):
    return sorted(path for path, live in zip(tree.paths, tree.live(), strict=True) if live)


@pytest.mark.parametrize(
    "name", ["Init/Hex_Grid", " init / hex grid ", "\ufeff/init//hex-grid/\r\n", "init\\hex–grid"]
)
def test_case_spacing_and_separators_make_no_new_concept(name):
    resolution = tree_of(*KNOWN).resolve([name])
    assert (resolution.paths, resolution.matched) == (("init/hex-grid",), {})


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("optimization/gradients/SLSQP", "optimisation/gradient/slsqp"),
        ("optimisation/slsqp", "optimisation/gradient/slsqp"),
        ("slsqp", "optimisation/gradient/slsqp"),
        ("optimisaiton/newton", "optimisation/newton"),
        ("init/hexgrid", "init/hex-grid"),
        ("init/random-restart", "init/random-restarts"),
        ("init/restarts-random", "init/random-restarts"),
        ("search/anneal", "search/annealing"),
    ],
)
def test_other_spellings_are_matched_and_reported(name, path):
    tree = tree_of(*KNOWN)
    resolution = tree.resolve([name])
    assert (resolution.paths, resolution.matched) == ((path,), {name: path})
    assert paths_of(tree) == paths_of(tree_of(*KNOWN))


@pytest.mark.parametrize(
    ("known", "other"),
    [
        ("symmetric", "asymmetric"),
        ("quantile", "quartile"),
        ("minimise", "maximise"),
        ("linear", "non-linear"),
        ("min-max", "max-min"),
        ("coarse-to-fine", "fine-to-coarse"),
        ("prim", "prime"),
        ("2-opt", "3-opt"),
        ("restarts-100", "restarts-1000"),
        ("grid-1-12", "grid-11-2"),
        ("k-means", "k-means++"),
        ("variant", "variant-a"),
        ("init/random", "search/random"),
        ("梯度", "退火"),
    ],
)
def test_different_ideas_stay_apart(known, other):
    assert tree_of(known).resolve([other]).paths == (other,)


def test_an_ambiguous_short_name_is_not_guessed():
    assert tree_of("init/random", "search/random").resolve(["random"]).paths == ("random",)


def test_new_names_in_one_call_match_each_other():
    assert tree_of().resolve(["restarts/a", "restart/a"]).paths == ("restarts/a",)


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ([""], "no letter or digit"),
        (["/ - /"], "no letter or digit"),
        (["x" * 1_000_000], "1000000 characters"),
        (["a/" * 9], "9 levels deep"),
        (["a"] * (MAX_CONCEPTS + 1), "33 concepts"),
    ],
)
def test_unusable_names_are_refused(names, cause):
    with pytest.raises(UserError, match=cause):
        tree_of().resolve(names)


def test_a_move_takes_the_subtree_and_old_names_still_resolve():
    tree = tree_of(*KNOWN)
    tree.move("optimisation/gradient", "local/smooth")
    assert tree.resolve(["optimisation/gradient/slsqp", "optimisation/gradient/new"]).paths == (
        "local/smooth/slsqp",
        "local/smooth/new",
    )
    tree.move("local/smooth", "optimisation/gradient")
    assert paths_of(tree) == paths_of(tree_of(*KNOWN, "local"))


@pytest.mark.parametrize(
    ("paths", "source", "destination", "expected"),
    [
        (["a/x/p", "a/y", "b/x/q"], "a", "b", ["b", "b/x", "b/x/p", "b/x/q", "b/y"]),
        (["a/b/b/c"], "a/b", "a", ["a", "a/b", "a/b/c"]),
        (["colour/x"], "colour", "color", ["color", "color/x"]),
    ],
)
def test_merges_and_renamings(paths, source, destination, expected):
    tree = tree_of(*paths)
    tree.move(source, destination)
    assert paths_of(tree) == expected
    assert len(tree) == len(expected)


@pytest.mark.parametrize(
    ("source", "destination", "cause"),
    [
        ("init/hex", "x", "no concept 'init/hex'.*init/hex-grid"),
        ("init", "init/hex-grid/x", "beneath itself"),
        ("init", "Init", "already there"),
        ("optimisation", "a/b/c/d/e/f/g", "9 levels deep"),
    ],
)
def test_a_refused_move_changes_nothing(source, destination, cause):
    tree = tree_of(*KNOWN)
    for call in (tree.check_move, tree.move):
        with pytest.raises(UserError, match=cause):
            call(source, destination)
    assert paths_of(tree) == paths_of(tree_of(*KNOWN))


PATHS = st.lists(st.sampled_from("abc"), min_size=1, max_size=3).map("/".join)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(st.tuples(PATHS, st.none() | PATHS), max_size=20))
def test_any_additions_and_moves_leave_a_tree(actions):
    tree = tree_of()
    for path, destination in actions:
        tree.add(path)
        if destination:
            with contextlib.suppress(UserError):
                tree.move(path, destination)
    paths = paths_of(tree)
    assert len(set(paths)) == len(paths) == len(tree)
    for path in paths:
        lineage = tree.closure([tree.find(path)])
        assert sorted(tree.paths[node] for node in lineage[1:]) == [
            path[:end] for end in range(1, len(path) + 1, 2)
        ]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text(max_size=30))
def test_a_resolved_name_is_added_as_it_stands(name):
    tree = tree_of(*KNOWN)
    try:
        [path] = tree.resolve([name]).paths
    except UserError:
        return
    assert tree.paths[tree.add(path)] == path
    assert tree.resolve([path]).paths == (path,)
