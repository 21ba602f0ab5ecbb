"""The final fit trains the configuration in force on all the rows that it is given."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from torch import Tensor

from evogrove.engine.forest.execution.executor import Executor
from evogrove.engine.forest.execution.invocation import TermError
from evogrove.engine.forest.execution.scope import compiled
from evogrove.engine.forest.execution.terms import Planner, Term, freeze, in_order, thaw
from evogrove.engine.forest.export.model_files import FittedGraph
from evogrove.engine.forest.graph import configurations
from evogrove.engine.forest.graph.island_state import IslandState
from evogrove.engine.forest.graph.structure import Alternative
from evogrove.engine.forest.learners.scaling import learn_block_scaling
from evogrove.engine.forest.runtime.fit_apply import Learned
from evogrove.engine.forest.runtime.prediction import Lambdas, Model
from evogrove.engine.forest.scoring.columns import Block
from evogrove.engine.forest.scoring.validation import PREDICTION_SCALE, CrossValidation
from evogrove.engine.forest.step.candidate_graph import refined_copies
from evogrove.engine.forest.step.refinement import WARM_ITERATIONS


class FinalFit:
    """The configuration in force, fitted to every row of an executor.

    A lambda that raises on rows that the search never saw is left out, with a line in `notes`, so
    that the run is not lost. One that runs out of memory is never left out.
    """

    def __init__(
        self,
        executor: Executor,
        metric: str,
        state: IslandState,
        notes: list[str],
        final: bool = True,
    ) -> None:
        rows, device = np.arange(len(executor.samples.y)), executor.samples.device
        self._executor, self._notes = executor, notes
        self._split = replace(executor.samples.split("all", 0, rows, rows[:2]), final=final)
        self._validation = CrossValidation(executor, [self._split], metric)
        # The last fold's copy has seen the most rows in time order, and as many as any otherwise.
        last = {name: freeze(thaw(copies, device)[-1:]) for name, copies in state.trained.items()}
        self.state = replace(state, trained=last)
        self._fit()
        if names := {name for term in self._plan.outputs for name in term.trainable}:
            refined = refined_copies(self._validation, self._plan, names, last, WARM_ITERATIONS, [])
            self.state = replace(self.state, trained=last | refined)
            self._fit()

    def _fit(self) -> None:
        state, executor = self.state, self._executor
        planner = Planner(state.graph, state.trained, executor.samples.device)
        self._plan = planner.plan(configurations.resolve(state.graph, state.population[0]))
        (result,) = self._validation.results([self._plan], self._split)
        if result:
            self._readout = result.fitted
        elif any(fault.memory for fault in executor.faults.values()):
            raise MemoryError
        else:
            self._leave_out(executor.broken, list(executor.faults.values())[-1])

    def leave_out(self, source: str, cause: TermError) -> None:
        """Fit again without what depends on the lambda `source`, which failed on new rows."""
        ids = {a.id for a in self.state.graph.alternatives if a.code.source == source}
        self._leave_out(lambda term: bool(term.ancestry & ids), cause)

    def _leave_out(self, broken: Callable[[Term], bool], cause: TermError) -> None:
        ids = [term.alternative.id for term in self._plan.roots if broken(term)]
        if not ids or all(map(broken, self._plan.outputs)):
            raise cause
        self._notes.append(f"{', '.join(ids)} failed on the new rows and is left out: it {cause}.")
        self.state = replace(self.state, graph=self.state.graph.without(ids))
        self._fit()

    def features(self) -> list[Tensor]:
        """Return each output's standardised columns on the training rows, as (rows, k)."""
        return [block.train.T / scale for block, scale in self._blocks()]

    def _blocks(self) -> Iterator[tuple[Block, int]]:
        scales = (PREDICTION_SCALE if term.predicts else 1 for term in self._plan.outputs)
        return zip(self._validation.design(self._plan.outputs, self._split), scales, strict=True)

    def graph(self) -> FittedGraph:
        executor, split, fitted = self._executor, self._split, self._readout
        terms = in_order(self._plan.outputs)
        scales = [scale for block, scale in self._blocks() for _ in range(block.width)]
        coefficients = fitted.coefficients * fitted.coefficients.new_tensor(scales)[:, None]
        states: dict[str, Learned] = {
            "globals": {name: copies[0] for term in terms for name, copies in term.globals.items()},
            "readout": {"coefficients": coefficients, "intercept": fitted.intercept},
            "link": self._validation.link(fitted.left_out, split),
        }
        for term in terms:
            is_output = term in self._plan.outputs
            name = f"@{term.alternative.id}" if is_output else term.alternative.node
            if not term.inline:
                states |= {
                    f"fit {name} {i}": _as_tensors(s)
                    for i, s in enumerate(executor.tape(term, split))
                }
            if is_output:
                value = executor.values([term], split)[term.key][split.train]
                states[name] = learn_block_scaling(value.reshape(len(value), -1).float())
        return FittedGraph(
            nodes=tuple(
                t.alternative for t in terms if not t.inline and t not in self._plan.outputs
            ),
            inline=tuple(term.alternative for term in terms if term.inline),
            outputs=tuple(term.alternative for term in self._plan.outputs),
            states={
                group: {name: value.numpy(force=True) for name, value in state.items()}
                for group, state in states.items()
            },
        )


def _as_tensors(state: Learned) -> Learned:
    plain = {name: value for name, value in state.items() if name != "native"}
    return plain | state["native"].tensors() if "native" in state else plain


def live_model(fitted: FittedGraph, schema: dict) -> Model:
    """Build the model that an exported module would hold, without writing any file."""

    def lambdas(alternatives: tuple[Alternative, ...], by: str) -> Lambdas:
        return {getattr(a, by): compiled(a.code.source) for a in alternatives}

    nodes, inline = lambdas(fitted.nodes, "node"), lambdas(fitted.inline, "node")
    return Model(nodes, inline, lambdas(fitted.outputs, "id"), schema, fitted.states)
