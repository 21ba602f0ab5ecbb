"""A mutation becomes a graph that runs once its failing parts are dropped and globals trained."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch

from evogrove.engine.forest.execution.invocation import TermError
from evogrove.engine.forest.execution.terms import Plan, Planner, Term, freeze, in_order, thaw
from evogrove.engine.forest.graph import configurations
from evogrove.engine.forest.graph.configurations import Configuration
from evogrove.engine.forest.graph.island_state import IslandState, Trained
from evogrove.engine.forest.graph.lambdas import LambdaError, parse_start
from evogrove.engine.forest.graph.mutation import Mutation, apply_mutation
from evogrove.engine.forest.graph.structure import FITTING, OUTPUT, Fate
from evogrove.engine.forest.graph.upkeep import tidy
from evogrove.engine.forest.scoring.validation import CrossValidation, Trial
from evogrove.engine.forest.step import refinement
from evogrove.engine.forest.step.screening import Screened, screen_early

Faults = Mapping[Term, TermError]


class CandidateGraph:
    """A candidate is an island's graph with a mutation applied, before it is judged."""

    def __init__(
        self,
        validation: CrossValidation,
        state: IslandState,
        mutation: Mutation,
        blamed: Mapping[str, str],
        seed: int,
        limit: int,
    ) -> None:
        """Apply the mutation. `blamed` says, by id, why a new part stopped an earlier worker."""
        self._validation = validation
        self._executor = validation.executor
        self._state = state
        self._seed = seed
        self._limit = limit
        self.notes: list[str] = []
        self.fates: list[Fate] = []
        self.trained = dict(state.trained)
        self.screened: Screened | None = None  # It is set if outputs were left out unfitted.
        self.postponed: list[Plan] = []  # These are worth fitting only if the mutation passes.

        mutation = replace(mutation, globals=self._start_globals(mutation.globals, blamed))
        inputs = validation.samples.inputs
        applied = apply_mutation(
            state.graph, mutation, state.counters, inputs, state.island, state.islands
        )
        self.graph, self.counters = applied.graph, applied.counters
        self.fates += applied.fates
        self._fail({id: cause for id, cause in blamed.items() if id in self.graph.by_id})

    @property
    def new(self) -> list[str]:
        return [a.id for a in self.graph.alternatives if a.id not in self._state.graph.by_id]

    @property
    def removals(self) -> int:
        """This many of the old graph's alternatives are gone."""
        return sum(id not in self.graph.by_id for id in self._state.graph.by_id)

    def evaluate(self, thrifty: bool) -> list[Trial]:
        """Return a trial for each configuration that runs. The first is nearest the old best.

        If `thrifty`, a mutation that only adds outputs is first tried as `_first_look` says.
        """
        refined = False
        while self.graph.outputs and (self.new or self.removals):
            self._executor.new = frozenset(self.new)
            chosen = configurations.choose(
                self.graph,
                self._state.population,
                self._executor.new,
                {id: record.trials for id, record in self._state.records.items()},
                self._limit,
                random.Random(f"{self._seed} {self._state.steps}"),
            )
            plans = self.plans(chosen)
            if not refined and (touched := self._globals_to_refine()):
                for split in self._validation.splits:
                    self._executor.values((t for plan in plans for t in plan.outputs), split)
                if not self._blame(plans):
                    self._refine(touched, [plan for plan in plans if self._runs(plan)])
                    refined = True
                continue
            trials = self._validation.trials(self._first_look(plans) if thrifty else plans)
            if not self._blame(plans):
                return trials
        return []

    def plans(self, chosen: Sequence[Configuration]) -> list[Plan]:
        planner = Planner(self.graph, self.trained, self._validation.samples.device)
        return [planner.plan(configuration) for configuration in chosen]

    def useless(self, plan: Plan) -> dict[Term, str]:
        """Map each new output of the plan that is constant or a duplicate to the reason why."""
        new = self._executor.new
        if not any(term.alternative.id in new for term in plan.outputs):
            return {}
        fingerprints = []
        for split in self._validation.splits:
            design = self._validation.design(plan.outputs, split)
            # Outputs that differ only in scale, sign or offset have equal standardised columns,
            # and so equal products with any fixed vectors.
            steps = torch.arange(len(split.train), device=split.train.device).double()
            waves = [(steps.square() * 0.7548).sin(), (steps * 1.3247).cos()]
            probes = torch.stack(waves, 1).float()
            fingerprints.append(torch.stack([(b.train @ probes).abs().mean(0) for b in design]))
            if len(fingerprints) == 1:
                missing = torch.stack([b.nonfinite / b.width for b in design]).tolist()
        fingerprint = torch.cat(fingerprints, 1)
        size = fingerprint.sum(1)
        same = (torch.cdist(fingerprint, fingerprint, p=1) <= 2e-5 * size).tril(-1)
        found = {}
        twins = torch.where(same.any(1), same.int().argmax(1), -1).tolist()
        sizes = size.tolist()
        for term, total, twin, gaps in zip(plan.outputs, sizes, twins, missing, strict=True):
            if term.alternative.id not in new:
                continue
            if gaps >= len(self._validation.samples.y):
                found[term] = "has no finite value"
            elif not total:
                found[term] = "is constant"
            elif twin >= 0:
                found[term] = f"has the same values as {plan.outputs[twin].alternative.id}"
        return found

    def _first_look(self, plans: list[Plan]) -> list[Plan]:
        """Return the best-ranked plan for each value of the new outputs, and postpone the rest.

        The rest differ from those only in choices that have lost before, and that the new outputs
        do not read. Where all plans share the new outputs, these may be screened first.
        """
        new, old = self._executor.new, self._state.graph.nodes
        self.screened, self.postponed = None, []
        if self.removals or any(
            node in FITTING or (node in old and node != OUTPUT)
            for node in (self.graph.by_id[id].node for id in new)
        ):
            return plans
        first: dict[tuple[Term, ...], Plan] = {}
        for plan in plans:
            first.setdefault(tuple(t for t in plan.outputs if t.alternative.id in new), plan)
        looks, added = list(first.values()), next(iter(first))
        self.postponed = [plan for plan in plans if plan not in looks]
        if len(looks) == 1 and (screened := screen_early(self._validation, looks[0], added)):
            losers = [term for term in added if term not in screened.plan.outputs]
            self.screened, self.postponed = screened, [p.without(losers) for p in self.postponed]
            return [screened.plan]
        return looks

    def _start_globals(self, starts: dict[str, str], blamed: Mapping[str, str]) -> dict[str, str]:
        valid = {}
        for name, start in starts.items():
            id = f"globals.{name}"
            try:
                if id in blamed:
                    raise TermError(blamed[id])
                if name not in self.trained:
                    with self._executor.announced([id]):
                        value = refinement.starting_value(name, parse_start(start), self._seed)
                    copies = len(self._validation.splits)
                    self.trained[name] = freeze(value.expand(copies, *value.shape))
                valid[name] = start
            except (LambdaError, TermError) as error:
                self.fates.append(Fate(id, "failed", str(error), start))
        return valid

    def _fail(self, reasons: Mapping[str, str]) -> None:
        by_id = self.graph.by_id
        self.fates += (Fate(id, "failed", why, by_id[id].source) for id, why in reasons.items())
        inputs = self._validation.samples.inputs
        self.graph, fates = tidy(self.graph.without(reasons), self._state.graph, inputs)
        self.fates += fates

    def _runs(self, plan: Plan) -> bool:
        return not any(map(self._executor.broken, plan.roots))

    def _blame(self, plans: Sequence[Plan]) -> bool:
        """Fail the new alternatives that work nowhere, and return whether there were any.

        The first of the three rules that blames anything decides. An alternative that fails only
        beside some other choice stays, and that configuration is skipped.
        """
        terms = [t for t in in_order(t for plan in plans for t in plan.roots) if not t.inline]
        faults = {t: self._executor.faults[t.key] for t in terms if t.key in self._executor.faults}
        if not faults:
            return False
        reasons = (
            self._ran_in_a_fault(faults, terms)
            or self._broke_a_reader(faults, plans)
            or self._left_nothing_running(faults, plans)
        )
        if reasons:
            self._fail(reasons)
        return bool(reasons)

    def _ran_in_a_fault(self, faults: Faults, terms: Sequence[Term]) -> dict[str, str]:
        """Blame the innermost new alternative that ran in each fault and worked in no term."""
        worked = {a.id for term in terms if not self._executor.broken(term) for a in term.inlined}
        suspects, reasons = self._executor.new - worked, dict[str, str]()
        for term, fault in faults.items():
            own = term.alternative.id
            if culprit := next((id for id in (*fault.culprits, own) if id in suspects), ""):
                reasons.setdefault(culprit, str(fault) + (f" (in {own})" if culprit != own else ""))
        return reasons

    def _broke_a_reader(self, faults: Faults, plans: Sequence[Plan]) -> dict[str, str]:
        """Blame each failed term's nearest new ancestor that is in no configuration that runs."""
        working = {id for plan in plans if self._runs(plan) for id in plan.configuration.values()}
        suspects, reasons = self._executor.new - working, dict[str, str]()
        for term, fault in faults.items():
            ancestors = [t.alternative.id for t in reversed(in_order([term])[:-1])]
            if culprit := next((id for id in ancestors if id in suspects), ""):
                reasons.setdefault(culprit, f"breaks {term.alternative.id}, which then {fault}")
        return reasons

    def _left_nothing_running(self, faults: Faults, plans: Sequence[Plan]) -> dict[str, str]:
        """If no configuration runs, blame the first failed term, or note it if it is not new."""
        term, fault = next(iter(faults.items()))
        if any(map(self._runs, plans)):
            return {}
        if term.alternative.id in self._executor.new:
            return {term.alternative.id: str(fault)}
        self.notes.append(f"No configuration runs: {term.alternative.id} {fault}.")
        return {}

    def _globals_to_refine(self) -> set[str]:
        """Return the names of the globals that the new alternatives read."""
        return {name for id in self.new for name in self.graph.by_id[id].code.globals}

    def _refine(self, touched: set[str], plans: list[Plan]) -> None:
        """Train each touched global on the first configuration in which something new reads it."""
        for index in range(len(plans)):
            terms = in_order(plans[index].roots)
            read = {n for t in terms if t.alternative.id in self._executor.new for n in t.globals}
            if not (names := touched & read):
                continue
            touched -= names
            cold = not names <= self._state.trained.keys()
            (plan,) = self.plans([plans[index].configuration])
            iterations = refinement.COLD_ITERATIONS if cold else refinement.WARM_ITERATIONS
            self.trained |= refined_copies(
                self._validation, plan, names, self.trained, iterations, self.notes
            )


def refined_copies(
    validation: CrossValidation,
    plan: Plan,
    names: set[str],
    trained: Mapping[str, Trained],
    iterations: int,
    notes: list[str],
) -> dict[str, Trained]:
    """Refine each split's copy of the globals `names` on its training rows, and note a failure."""
    copies = {name: thaw(trained[name], validation.samples.device) for name in names}
    reason = ""
    for split in validation.splits:
        try:
            refined = refinement.refine(validation, plan, names, split, iterations)
            for name, value in refined.items():
                copies[name][split.copy] = value
        except (refinement.NotRefinedError, TermError) as error:
            reason = str(error)
    if reason:
        notes.append(f"The globals {', '.join(sorted(names))} were not refined: {reason}.")
    return {name: freeze(values) for name, values in copies.items()}
