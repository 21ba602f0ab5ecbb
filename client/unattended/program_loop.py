"""A step of the program search: one call to a model (CCTS section 3.2)."""

from evogrove.client.llm.prompts import Prompt, task_of
from evogrove.client.replies import Proposed
from evogrove.client.session import Answer, Session
from evogrove.client.unattended.conversation import Conversation
from evogrove.server.results import Brief, Outcome, Parent

TEMPERATURE = 0.75  # CCTS Table 2


class ProgramLoop:
    least_parallel = 2  # a model writes while a program runs

    def __init__(self, session: Session, brief: Answer[Brief]) -> None:
        self._session = session
        self._run_id = brief.facts.run_id
        self._brief = task_of(brief)

    async def advance(self, step: Conversation, parent: Answer[Parent] | None) -> None:
        """Make one step. A replayed step has no `parent`, since its prompt is on record."""
        prompt = Prompt("", "")
        if parent:
            prompt = step.prompts.render(
                "programmer", brief=self._brief, parent=_with_whole_source(parent)
            )

        async def submit(proposed: Proposed) -> Answer[Outcome]:
            return await self._session.submit_program(
                self._run_id,
                step.parent_id,
                "" if proposed.is_edits else proposed.body,
                edits=proposed.body if proposed.is_edits else "",
                concepts=proposed.concepts,
                summary=proposed.summary,
            )

        answer = await step.propose("programmer", prompt, TEMPERATURE, submit)
        gained = False
        if answer:
            # Without its parent, a replayed step is held to the best that its island had.
            before = parent.facts.score if parent else step.progress.islands[step.island].best
            gained = step.progress.better(answer.facts.score, before)
        step.account.close(step.conclude(answer, gained))


def _with_whole_source(parent: Answer[Parent]) -> str:
    """Return the parent's text, adding the source if it was cut: the model cannot ask for more."""
    whole = f"\n\n## The parent, whole\n`````\n{parent.facts.source.rstrip()}\n`````"
    return parent.body + (whole if parent.sections.source_is_cut else "")
