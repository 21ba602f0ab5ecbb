"""A step takes an island's state and a mutation, and returns the next state and a verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

from evogrove.engine.forest.execution.terms import Plan, Planner, Term
from evogrove.engine.forest.graph import configurations
from evogrove.engine.forest.graph.island_state import Diagnostics, IslandState, TrackRecord, Verdict
from evogrove.engine.forest.graph.mutation import Mutation
from evogrove.engine.forest.graph.structure import OUTPUT, Fate, Graph
from evogrove.engine.forest.graph.upkeep import inline_identities, tidy
from evogrove.engine.forest.scoring.validation import CrossValidation, Trial
from evogrove.engine.forest.settings import ForestSettings
from evogrove.engine.forest.step.acceptance import Judge, Option
from evogrove.engine.forest.step.candidate_graph import CandidateGraph
from evogrove.engine.forest.step.diagnostics import diagnose

RESERVE = 4
"""A new alternative that loses stays only while its node has no more than this many."""
IDLE_CHANGES = 3
IDLE_SHARE = 0.15
"""An output is idle when its importance is under this fraction of the mean importance."""


class Stepper:
    """A stepper takes steps for any island of one run, and keeps none of their state."""

    def __init__(self, validation: CrossValidation, settings: ForestSettings, seed: int) -> None:
        self._validation = validation
        self._settings = settings
        self._seed = seed

    def plans(self, state: IslandState) -> list[Plan]:
        """Return a plan for each of the island's configurations, starting with the one in force."""
        planner = Planner(state.graph, state.trained, self._validation.samples.device)
        return [planner.plan(configurations.resolve(state.graph, c)) for c in state.population]

    def step(
        self, state: IslandState, mutation: Mutation, blamed: Mapping[str, str]
    ) -> tuple[IslandState, Verdict]:
        """Try the mutation. On an empty graph, every part of it that runs is kept."""
        after, verdict = self._attempt(state, mutation, blamed)
        if not verdict.kept and mutation.remove and mutation.add:
            second, salvage = self._attempt(state, replace(mutation, remove=()), blamed)
            if salvage.kept:
                note = "The removals were not made: with them the mutation did not pass"
                if verdict.score is not None and salvage.score is not None:
                    note += f", and scored {abs(salvage.score - verdict.score):.2g} "
                    note += "worse" if verdict.score < salvage.score else "better by chance"
                note += ". Try fewer, in a mutation of their own."
                return second, replace(salvage, status="salvaged", notes=(note, *salvage.notes))
        return after, verdict

    def _attempt(
        self, state: IslandState, mutation: Mutation, blamed: Mapping[str, str]
    ) -> tuple[IslandState, Verdict]:
        validation = self._validation
        validation.executor.new = frozenset()
        incumbents = validation.trials(self.plans(replace(state, population=state.population[:1])))
        limit = self._settings.configurations
        candidate = CandidateGraph(validation, state, mutation, blamed, self._seed, limit)
        lenient = self._settings.acceptance == "any"
        trials = candidate.evaluate(thrifty=bool(incumbents) and not lenient)
        state = replace(state, steps=state.steps + 1, counters=candidate.counters)
        if not trials:
            return state, _unevaluated(state, candidate)
        if not incumbents:
            best = max(trials, key=lambda trial: trial.score)
            return self._keep(state, candidate, trials, best, {}, best.score)

        new = frozenset(candidate.new)
        nested = candidate.screened.nested if candidate.screened else None
        judge = Judge(
            validation, incumbents[0], new, candidate.removals, state.misses, lenient, nested
        )
        ranked, useless, option = self._judged(judge, candidate, trials)
        if option.passes and candidate.postponed:
            trials += validation.trials(candidate.postponed)
            ranked, useless, option = self._judged(judge, candidate, trials)
        dropped = {term.alternative.id: why for term, why in useless.items()}
        if option.passes:
            dropped = _losers(candidate, ranked, option.trial) | dropped
            state, verdict = self._keep(
                state, candidate, ranked, option.trial, dropped, state.score
            )
        else:
            verdict = _rejected(state, candidate, ranked, option, dropped)
            records = _updated_records(state, state.graph, ranked)
            state = replace(state, misses=state.misses + 1, records=records)
        return state, replace(verdict, evidence=option.evidence, bar=option.bar)

    def _judged(
        self, judge: Judge, candidate: CandidateGraph, trials: list[Trial]
    ) -> tuple[list[Trial], dict[Term, str], Option]:
        """Return the trials by merit, the best one's useless outputs, and the judge's decision."""
        ranking = judge.ranked(trials)
        better = [trial for trial, merit in ranking if merit > 0]
        if len(trials) >= self._settings.configurations and len(better) > 1:
            base, *others = (trial.plan.configuration for trial in (trials[0], *better))
            joint = configurations.combine(candidate.graph, base, others)
            if all(joint != trial.plan.configuration for trial in trials):
                omitted = {a.id for a in candidate.graph.outputs}
                omitted -= {term.alternative.id for term in trials[0].plan.outputs}
                (plan,) = candidate.plans([joint])
                plan = plan.without([t for t in plan.outputs if t.alternative.id in omitted])
                ranking = judge.ranked([*trials, *self._validation.trials([plan])])
        ranked = [trial for trial, _ in ranking]
        useless = candidate.useless(ranked[0].plan)
        return ranked, useless, judge.decide(ranked, useless)

    def _keep(
        self,
        state: IslandState,
        candidate: CandidateGraph,
        trials: Sequence[Trial],
        chosen: Trial,
        dropped: dict[str, str],
        floor: float,
    ) -> tuple[IslandState, Verdict]:
        """Make `chosen` the island's configuration. Upkeep may not take it below `floor`."""
        validation, by_id = self._validation, candidate.graph.by_id
        in_use = frozenset().union(*(term.ancestry for term in chosen.plan.roots))
        fates = [
            Fate(i, "dropped", w, by_id[i].source) for i, w in dropped.items() if i not in in_use
        ]
        diagnostics = diagnose(validation, chosen)
        if idle := _idle_outputs(state, diagnostics, IDLE_CHANGES - 1):
            terms = [term for term in chosen.plan.outputs if term.alternative.id in idle]
            for smaller in validation.trials([chosen.plan.without(terms)]):
                if smaller.score >= floor and smaller.loss <= chosen.loss * (1 + 5e-4):
                    chosen, diagnostics = smaller, diagnose(validation, smaller)
                    why = f"contributed next to nothing after {IDLE_CHANGES} changes in a row"
                    fates += (Fate(id, "pruned", why, by_id[id].source) for id in idle)

        graph, unread = tidy(candidate.graph.without({fate.id for fate in fates}), state.graph)
        fates += (
            replace(fate, reason="only what was dropped used it")
            if fate.outcome == "dropped"
            else fate
            for fate in unread
        )
        graph, inlined = inline_identities(graph)
        resolved = (configurations.resolve(graph, t.plan.configuration) for t in (chosen, *trials))
        population = tuple({frozenset(c.values()): c for c in resolved}.values())
        after = replace(
            state,
            graph=graph,
            population=population,
            trained={name: candidate.trained[name] for name in graph.globals},
            score=chosen.score,
            misses=0,
            diagnostics=diagnostics,
        )
        if inlined:
            (chosen,) = validation.trials(self.plans(after)[:1])
            after = replace(after, diagnostics=diagnose(validation, chosen))
        records = _updated_records(state, graph, [*trials, *([] if chosen in trials else [chosen])])
        idle_now = _idle_outputs(state, after.diagnostics, 0)
        for output in graph.outputs:
            streak = records[output.id].idle + 1 if output.id in idle_now else 0
            records[output.id] = replace(records[output.id], idle=streak)

        gaps = {row.id: row.nonfinite for row in after.diagnostics.features if row.nonfinite}
        kept = [
            Fate(
                id,
                "kept" if id in in_use else "reserve",
                f"{gaps[id]:,} values were not finite and took the median" if id in gaps else "",
                graph.by_id[id].source,
            )
            for id in candidate.new
            if id in graph.by_id
        ]
        fates = [*kept, *candidate.fates, *fates, *inlined]
        partly = any(fate.outcome in ("dropped", "failed") for fate in fates)
        verdict = _verdict("salvaged" if partly else "accepted", chosen.score, candidate, trials)
        return replace(after, records=records), replace(verdict, fates=tuple(fates))


def _verdict(
    status: Literal["accepted", "salvaged", "rejected", "failed"],
    score: float | None,
    candidate: CandidateGraph,
    trials: Sequence[Trial],
) -> Verdict:
    # Unless the graph changes, nothing is removed or pruned after all.
    fates = tuple(fate for fate in candidate.fates if fate.outcome in ("dropped", "failed"))
    return Verdict(status, score, fates, configurations=len(trials), notes=tuple(candidate.notes))


def _unevaluated(state: IslandState, candidate: CandidateGraph) -> Verdict:
    failed = _verdict("failed", None, candidate, ())
    if not candidate.graph.outputs and state.graph.outputs:
        return replace(failed, reason="It leaves no output.")
    if candidate.notes or any(fate.outcome == "failed" for fate in candidate.fates):
        return replace(failed, reason="Nothing could be evaluated.")
    return replace(_verdict("rejected", state.score, candidate, ()), reason="It changes nothing.")


def _rejected(
    state: IslandState,
    candidate: CandidateGraph,
    trials: Sequence[Trial],
    option: Option,
    reasons: dict[str, str],
) -> Verdict:
    verdict = _verdict("rejected", option.trial.score, candidate, trials)
    by_id = candidate.graph.by_id
    tried = (Fate(id, "dropped", reasons.get(id, ""), by_id[id].source) for id in candidate.new)
    if option.trial.score > state.score + 1e-9:
        reason = "The gain is within what noise would give."
    else:
        reason = "The score did not improve."
    return replace(verdict, fates=(*tried, *verdict.fates), reason=reason)


def _losers(candidate: CandidateGraph, ranked: Sequence[Trial], chosen: Trial) -> dict[str, str]:
    """Map the outputs that `chosen` omits, and new alternatives past the reserve, to a reason."""
    graph, new = candidate.graph, set(candidate.new)
    outputs = {term.alternative.id for term in chosen.plan.outputs}
    losers = {a.id: "did not help" for a in graph.outputs if a.id not in outputs}
    by_merit = dict.fromkeys(id for t in (chosen, *ranked) for id in t.plan.configuration.values())
    for node, alternatives in graph.nodes.items():
        if node != OUTPUT:
            ids = [alternative.id for alternative in alternatives]
            winner = chosen.plan.configuration.get(node)
            rivals = [id for id in by_merit if id in new and id in ids and id != winner]
            room = max(0, RESERVE - (len(ids) - len(rivals)))
            losers |= dict.fromkeys(rivals[room:], f"{node} has better alternatives")
    return losers


def _idle_outputs(state: IslandState, diagnostics: Diagnostics, earlier: int) -> list[str]:
    """Return the outputs that are idle now, and were also idle after the last `earlier` changes."""
    rows = diagnostics.features
    idle = [
        row.id
        for row in rows
        if row.importance * len(rows) < IDLE_SHARE
        and row.id not in diagnostics.untested
        and state.records.get(row.id, TrackRecord(0)).idle >= earlier
    ]
    return idle if len(idle) < len(rows) else []


def _updated_records(
    state: IslandState, graph: Graph, trials: Sequence[Trial]
) -> dict[str, TrackRecord]:
    """Return the track records of the graph's alternatives, updated with `trials`."""
    scores: dict[str, list[float]] = {id: [] for id in graph.by_id}
    for trial in trials:
        outputs = (term.alternative.id for term in trial.plan.outputs)
        for id in scores.keys() & {*trial.plan.configuration.values(), *outputs}:
            scores[id].append(trial.score)
    records = {}
    for id, new in scores.items():
        old = records[id] = state.records.get(id, TrackRecord(born=state.steps))
        if new:
            count = old.trials + len(new)
            mean = (old.mean * old.trials + sum(new)) / count
            best = max(old.best, *new) if old.trials else max(new)
            records[id] = replace(old, trials=count, mean=mean, best=best)
    return records
