"""This module holds one step's conversation with a model."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict, dataclass, field

from evogrove.client.errors import Halted, Refused, Unusable
from evogrove.client.llm.models import LanguageModel
from evogrove.client.llm.prompts import Prompt, Prompts
from evogrove.client.replies import Proposed, read_reply, without_thoughts
from evogrove.client.session import Answer
from evogrove.client.unattended.account import Account
from evogrove.client.unattended.progress import Progress
from evogrove.server.results import Outcome
from evogrove.server.results.exchanges import Ending, EndingName, Exchange

MAX_QUOTED = 24_000  # characters of a reply that are sent back with a request to repair it

Submit = Callable[[Proposed], Awaitable[Answer[Outcome]]]


@dataclass
class Conversation:
    """A call whose reply is among `exchanges` is not made again, so a step can be replayed."""

    parent_id: str
    island: int
    model: LanguageModel
    prompts: Prompts
    account: Account
    progress: Progress
    exchanges: list[Exchange] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.replayed = bool(self.exchanges)

    def earlier(self, role: str) -> Exchange | None:
        return next((each for each in self.exchanges if each.role == role), None)

    def _notify(self, text: str) -> None:
        self.progress.notice = text

    async def ask(
        self, role: str, prompt: Prompt, temperature: float, before: Sequence[str] = ()
    ) -> Exchange:
        if exchange := self.earlier(role):
            return exchange
        if not self.progress.may_call():
            raise Halted
        turns = [*before, prompt.user]
        completion = await self.model.complete(
            prompt.system, turns, temperature, self.progress.halted, self._notify
        )
        exchange = Exchange(
            parent_id=self.parent_id,
            role=role,
            island=self.island,
            model=self.model.label,
            system=prompt.system,
            prompt=prompt.user,
            **asdict(completion),
        )
        if exchange.problem:
            self._notify(f"{self.model.label}, as {role}: {exchange.problem}")
        self.exchanges.append(exchange)
        await self.account.record(exchange)
        return exchange

    async def prose(self, role: str, temperature: float, **values: str) -> str:
        """Ask for free text to put in another prompt. A reply that is cut off is still used."""
        exchange = await self.ask(role, self.prompts.render(role, **values), temperature)
        return without_thoughts(exchange.reply).strip()

    async def propose(
        self, role: str, prompt: Prompt, temperature: float, submit: Submit
    ) -> Answer[Outcome] | None:
        """Ask for a proposal and submit it. Return None if it is unusable after one repair turn."""
        first = await self.ask(role, prompt, temperature)
        try:
            return await _submit(first, submit)
        except Unusable as problem:
            repair = Prompt(first.system, self.prompts.render("repair", problem=str(problem)).user)
        before = (first.prompt, without_thoughts(first.reply)[:MAX_QUOTED])
        try:
            return await _submit(await self.ask("repair", repair, temperature, before), submit)
        except Unusable as problem:
            self._notify(f"Step {self.parent_id} failed: {str(problem).splitlines()[0][:200]}")
            return None

    def conclude(self, answer: Answer[Outcome] | None, gained: bool) -> Ending:
        name: EndingName
        outcome = answer.facts if answer else None
        if outcome is None:
            name = "unusable"
        elif outcome.repeat and not self.replayed:
            name = "repeat"
        elif outcome.status == "failed":
            name = "failed"
        elif not gained:
            name = "level"
        else:
            name = "led" if outcome.score == outcome.best_score else "gained"
        # A rejected mutation has a score, but no island holds that graph.
        held = outcome and name != "repeat" and (gained or outcome.status == "scored")
        score = outcome.score if outcome and held else None
        ending = Ending(parent_id=self.parent_id, ending=name, score=score)
        if outcome:
            self.progress.see(outcome)
        self.account.count(ending, self.exchanges)
        return ending


async def _submit(exchange: Exchange, submit: Submit) -> Answer[Outcome]:
    if exchange.problem:
        raise Unusable(exchange.problem)
    try:
        return await submit(read_reply(exchange.reply))
    except Refused as refusal:
        raise Unusable(str(refusal)) from refusal
