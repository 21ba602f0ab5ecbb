import random

from hypothesis import given, settings
from hypothesis import strategies as st

from evogrove.engine.forest.graph.configurations import choose, every_configuration, resolve
from evogrove.engine.forest.graph.structure import Alternative, Graph
from evogrove.engine.forest.graph.upkeep import tidy


@st.composite
def graphs(draw):
    """Each alternative reads any of the earlier nodes."""
    alternatives, names = [], ["input"]
    for node in [*(f"n{index}" for index in range(draw(st.integers(1, 7)))), "output"]:
        for number in range(draw(st.integers(1, 4))):
            reads = draw(st.lists(st.sampled_from(names), min_size=1, max_size=3, unique=True))
            alternatives.append(
                Alternative(f"{node}_{number}", node, f"lambda {', '.join(reads)}: 0")
            )
        names.append(node)
    return tidy(Graph(tuple(alternatives)), Graph())[0]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(graphs(), st.integers(2, 12), st.randoms(use_true_random=False))
def test_the_best_comes_first_and_every_new_alternative_is_tried(graph, limit, chance):
    every = list(every_configuration(graph))
    best = chance.choice(every)
    new = {a.id for a in graph.alternatives if a.node != "output" and chance.random() < 0.3}
    chosen = choose(graph, [best], new, {}, limit, random.Random(0))
    assert chosen[0] == best
    assert new <= {id for configuration in chosen for id in configuration.values()}
    assert len({frozenset(c.values()) for c in chosen}) == len(chosen) <= max(limit, len(new) + 1)
    assert all(resolve(graph, configuration) == configuration for configuration in chosen)
    if len(every) <= limit:
        assert len(chosen) == len(every)
