"""Whatever text an agent sends, each parser gives a sound value or its own error."""

import ast
import os

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from evogrove.engine.concepts import names
from evogrove.engine.concepts.tree import GrowingTree
from evogrove.engine.errors import UserError
from evogrove.engine.forest.graph.lambdas import LambdaError, parse_lambda, parse_start
from evogrove.engine.forest.graph.mutation import apply_mutation, parse_mutation
from evogrove.engine.forest.graph.structure import Graph
from evogrove.engine.forest.graph.upkeep import inline_identities, tidy
from evogrove.engine.programs.source.edits import apply_edits

pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")

fuzz = settings(
    derandomize=True,
    deadline=None,
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 100)),
    suppress_health_check=[HealthCheck.too_slow],
)


def words(text):
    return st.sampled_from(text.split())


def filled(templates, parts):
    return st.builds(str.format, st.sampled_from(templates), parts, parts, parts)


@st.composite
def damaged(draw, texts, pieces):
    """One of `texts` with a few stretches replaced."""
    text = draw(texts)
    for _ in range(draw(st.integers(0, 3))):
        start = draw(st.integers(0, len(text)))
        piece = draw(st.sampled_from(pieces) | st.text(max_size=2))
        text = text[:start] + piece + text[start + draw(st.integers(0, 4)) :]
    return text


FORMS = [
    *("{} + {}", "({}) ** -{}", "{} if {} else {}", "({}).abs()", "({}).T", "{}[{}:{}]"),
    *("torch.cat([{}, {}], dim={})", "fit.standardise({})", "torch.nn.functional.relu({})"),
    *("[{} for k in {}]", "(lambda k={}: {})", "(k := {})", "{} < {} and not {}", "(*{}, {})"),
    *("f'{{{}!r:>{{{}}}}}'", "({}).__class__", "({}).abs_()", "{{{}: {}}}", "({}).numpy()"),
]
ATOMS = r"""input['x'] input['x'] input['x'] a b k 1 -2.5 1e999 1j ... None 'é\n"' b'\0' '\ud800'
    globals['g'] globals math.pi open __import__"""
expressions = st.recursive(words(ATOMS), lambda inner: filled(FORMS, inner), max_leaves=6)
PYTHON = [*"()[]'\"\\#,:\n\r\t\0", "", ") + (", "lambda", " yield ", "\ufeff", "０", "_"]


@fuzz
@given(damaged(expressions.map("lambda input, globals, a, b, k: {}".format), PYTHON))
def test_an_accepted_lambda_is_stable_and_reaches_nothing_private(text):
    try:
        code = parse_lambda(text)
    except LambdaError as error:
        assert str(error).encode()
        return
    assert parse_lambda(code.source) == code
    tree = ast.parse(code.source.encode(), mode="eval")
    assert isinstance(tree.body, ast.Lambda)
    for node in ast.walk(tree):
        assert not (isinstance(node, ast.Attribute) and "_" in (node.attr[0], node.attr[-1]))
        assert not (isinstance(node, ast.Name) and node.id in ("open", "__import__"))


@fuzz
@given(damaged(expressions, PYTHON))
def test_an_accepted_start_of_a_global_is_stable(text):
    try:
        start = parse_start(text)
    except LambdaError:
        return
    assert parse_start(start) == start


NODES = "output output a b c @a @f ridge_w input"
reads = st.lists(words("input a b c f globals"), max_size=2, unique=True)
lambdas = reads.map(
    lambda names: (
        f"lambda {', '.join(names)}: "
        + (
            " + ".join(names).replace("input", "input['x']").replace("globals", "globals['g']")
            or "1"
        )
    )
)
mutations = st.fixed_dictionaries(
    {"add": st.dictionaries(words(NODES), st.lists(lambdas, min_size=1, max_size=3), max_size=4)},
    optional={
        "remove": st.lists(words("output_1 output_2 a_1 a b_1 @f c"), max_size=2),
        "globals": st.dictionaries(words("g h"), words("torch.ones(1) 2.5 open"), max_size=2),
    },
).map(yaml.safe_dump)
YAML = [*"-:[]{}'\"#&*!|>?\n\t ", "", "\n---\n", "```", "!!set ", "!!binary ", "<<: ", "null"]


@fuzz
@given(st.lists(mutations | damaged(mutations, YAML), min_size=1, max_size=4))
def test_any_mutations_leave_a_whole_graph_with_no_cycle(texts):
    graph, counters, ever = Graph(), {}, set()
    for text in texts:
        try:
            mutation = parse_mutation(text)
        except UserError:
            continue
        applied = apply_mutation(graph, mutation, counters, ["x"])
        assert not (set(applied.graph.by_id) - set(graph.by_id)) & ever
        ever |= set(applied.graph.by_id)
        graph, counters = inline_identities(tidy(applied.graph, graph)[0])[0], applied.counters
        assert len(graph.by_id) == len(graph.alternatives)
        for alternative in graph.alternatives:
            assert set(alternative.reads) <= set(graph.nodes)
            assert alternative.code.globals <= set(graph.globals)
            assert alternative.node not in graph.reached_from(alternative.reads)


PROGRAM = "def f(x):\n    y = x + 1\n\n    return y  # (done)\n\nprint(f(2))\n"
stretches = st.builds(lambda a, n: PROGRAM[a : a + n], st.integers(0, 50), st.integers(0, 30))
blocks = st.builds(
    "<<<<<<< SEARCH\n{}\n=======\n{}\n>>>>>>> REPLACE\n".format, stretches, stretches
)
EDITS = ["", "\n", "\r", "\f", "\u2028", " ", "\n=======\n", "\n```\n", "\n<<<<<<< SEARCH\n", "\\1"]


@fuzz
@given(damaged(st.lists(blocks, min_size=1, max_size=3).map("".join), EDITS))
def test_damaged_edits_add_no_more_than_they_hold(edits):
    try:
        edited = apply_edits(PROGRAM, edits)
    except UserError:
        return
    assert edited != PROGRAM and len(edited) <= len(PROGRAM) + len(edits)
    assert ">>>>>>> REPLACE" not in edited.split("\n")


paths = st.lists(words("Gradient gradients k_means++ a* 0.5 of ß İ ﬁt ㍿ 探索"), min_size=1).map(
    "/".join
)
PATHS = [*"/\\ -_.#\n\0", "", "..", "\u0301", "\u202e", "／", "\ufdfa", "℀"]


@fuzz
@given(st.lists(damaged(paths, PATHS), min_size=1, max_size=4))
def test_any_concept_paths_resolve_to_names_that_stand(given_names):
    tree = GrowingTree()
    for name in given_names:
        try:
            [path] = tree.resolve([name]).paths
        except UserError:
            continue
        assert path.isprintable() and " " not in path and all(path.split("/"))
        assert len(path) <= names.MAX_LENGTH and path.count("/") < names.MAX_DEPTH
        assert tree.paths[tree.add(path)] == path
        assert tree.resolve([path]).paths == (path,)
