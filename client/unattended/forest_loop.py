"""A step of the forest search: a scientist, an engineer and a memorandum (EvoForest App. F)."""

from contextlib import suppress

from anyio.abc import TaskGroup

from evogrove.client.errors import Halted
from evogrove.client.llm.prompts import task_of
from evogrove.client.replies import Proposed
from evogrove.client.session import Answer, Session
from evogrove.client.unattended.conversation import Conversation
from evogrove.server.results import Brief, Outcome, Parent
from evogrove.server.results.exchanges import SUMMARY, Ending

SCIENTIST_TEMPERATURES = (0.35, 0.5, 0.6, 0.75)  # one for each island, repeating
MAX_SUMMARY = 3_000  # characters
MAX_HYPOTHESES = 12_000
MAX_MEMORANDUM = 4_000
_NO_HYPOTHESES = "There are none this time. Choose features of your own."


class ForestLoop:
    least_parallel = 1  # two scientists who saw one graph would say much the same

    def __init__(self, session: Session, brief: Answer[Brief], background: TaskGroup) -> None:
        self._session = session
        self._run_id = brief.facts.run_id
        self._task = {"brief": task_of(brief), "summary": ""}
        self._background = background

    async def summarise(self, step: Conversation) -> None:
        summary = await step.prose(SUMMARY, 0, brief=self._task["brief"])
        self._task["summary"] = summary[:MAX_SUMMARY]

    async def _report(self, island: int) -> str:
        return (await self._session.get_toon_report(self._run_id, island)).body

    async def advance(self, step: Conversation, parent: Answer[Parent] | None) -> None:
        """Make one step. A replayed step has no `parent`, and meets the graph as it is now."""
        island, tally = step.island, step.progress.islands[step.island]
        parent = parent or await self._session.get_parent(self._run_id, island)
        tally.best, text = parent.facts.score, parent.body
        hypotheses = await step.prose(
            "scientist",
            SCIENTIST_TEMPERATURES[island % len(SCIENTIST_TEMPERATURES)],
            **self._task,
            parent=text,
            report=await self._report(island),
        )
        prompt = step.prompts.render(
            "engineer",
            **self._task,
            graph=text.removesuffix(parent.sections.memorandum).rstrip(),
            hypotheses=hypotheses[:MAX_HYPOTHESES] or _NO_HYPOTHESES,
        )

        async def submit(proposed: Proposed) -> Answer[Outcome]:
            return await self._session.submit_yaml_mutation(
                self._run_id,
                proposed.body,
                island=island,
                parent_id=step.parent_id,
                concepts=proposed.concepts,
                summary=proposed.summary,
            )

        answer = await step.propose("engineer", prompt, 0, submit)
        kept = answer is not None and answer.facts.status in ("accepted", "salvaged")
        ending = step.conclude(answer, kept)
        every = step.progress.plan.settings.memorandum_every
        due = every and tally.steps % every == 0 and step.progress.may_begin()
        if answer and (due or step.earlier("memorandum")):
            self._background.start_soon(self._remember, step, text, answer, ending)
        else:
            step.account.close(ending)

    async def _remember(
        self, step: Conversation, parent: str, outcome: Answer[Outcome], ending: Ending
    ) -> None:
        """Rewrite the memorandum. The island's next step runs meanwhile, and does not wait."""
        with suppress(Halted), step.progress.halting_on_failure():
            report = await self._report(step.island)
            text = await step.prose(
                "memorandum",
                0,
                **self._task,
                parent=parent,
                outcome=outcome.body,
                report=report,
            )
            if text:
                await self._session.update_memorandum(
                    self._run_id, text[:MAX_MEMORANDUM], step.island
                )
        step.account.close(ending)
