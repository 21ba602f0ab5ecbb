"""A typed client for evogrove's tools, over the MCP SDK."""

from base64 import b64decode
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from mcp import Client, MCPError, StdioServerParameters
from mcp.types import CallToolResult, ImageContent, TextContent

from evogrove.client.errors import Refused
from evogrove.client.launch import Launch
from evogrove.client.remote import http_transport
from evogrove.server import results
from evogrove.server.results.exchanges import Entries, Ledger

Facts = TypeVar("Facts", bound=results.Result)

# While a call waits, this is told the run's number of steps and a line about its best score.
OnProgress = Callable[[int, str], None]


@dataclass(frozen=True)
class Answer(Generic[Facts]):
    """A tool's answer: the text that a model would read, and the same facts for a script."""

    text: str
    facts: Facts
    sections: results.TextSections = field(default_factory=results.TextSections)

    @property
    def body(self) -> str:
        """The text without `sections.next_step`, for a model that calls no tools."""
        return self.text.removesuffix(self.sections.next_step).rstrip()


def _text(result: CallToolResult) -> str:
    return "\n".join(part.text for part in result.content if isinstance(part, TextContent))


class Session:
    """A client with a method for each tool. Each waits out `pending`, and may raise `Refused`."""

    def __init__(self, client: Client, on_progress: OnProgress | None = None) -> None:
        self.client = client
        self.on_progress = on_progress

    async def _progress(self, progress: float, total: float | None, message: str | None) -> None:
        if self.on_progress:
            self.on_progress(int(progress), message or "")

    async def _result(self, tool: str, arguments: dict[str, Any]) -> CallToolResult:
        result = await self.client.call_tool(tool, arguments, progress_callback=self._progress)
        if result.is_error:
            raise Refused(_text(result))
        return result

    async def call_once(self, tool: str, **arguments: Any) -> tuple[str, dict[str, Any]]:
        """Call a tool once, and return its text and its facts, even if they say `pending`."""
        result = await self._result(tool, arguments)
        return _text(result), (result.meta or {})[results.META_KEY]

    async def call(self, tool: str, model: type[Facts], **arguments: Any) -> Answer[Facts]:
        """Call a tool, wait until its work is no longer pending, and read the facts as `model`."""
        result = await self._result(tool, arguments)
        facts = first = (result.meta or {})[results.META_KEY]
        while facts.get("status") == "pending":
            work = {name: facts[name] for name in ("run_id", "submission_id")}
            result = await self._result("get_submission", work)
            facts = (result.meta or {})[results.META_KEY] | {"repeat": first["repeat"]}
        sections = results.TextSections(**(result.meta or {}).get(results.SECTIONS_KEY, {}))
        return Answer(_text(result), model.model_validate(facts), sections)

    async def list_tasks(self) -> Answer[results.Listing]:
        return await self.call("list_tasks", results.Listing)

    async def create_task(
        self, name: str, description: str, initial_program: str, scorer: str, options: str = ""
    ) -> Answer[results.CreatedTask]:
        return await self.call(
            "create_task",
            results.CreatedTask,
            name=name,
            description=description,
            initial_program=initial_program,
            scorer=scorer,
            options=options,
        )

    async def start_run(
        self,
        task: str | Path,
        *,
        target: str = "",
        test: str | Path = "",
        islands: int = 1,
        seed: int = 0,
        options: str = "",
    ) -> Answer[results.Brief]:
        return await self.call(
            "start_run",
            results.Brief,
            task=str(task),
            target=target,
            test=str(test),
            islands=islands,
            seed=seed,
            options=options,
        )

    async def get_brief(self, run_id: str) -> Answer[results.Brief]:
        return await self.call("get_brief", results.Brief, run_id=run_id)

    async def get_parent(self, run_id: str, island: int = 0) -> Answer[results.Parent]:
        return await self.call("get_parent", results.Parent, run_id=run_id, island=island)

    async def submit_program(
        self,
        run_id: str,
        parent_id: str,
        code: str = "",
        *,
        edits: str = "",
        concepts: Sequence[str] = (),
        summary: str = "",
    ) -> Answer[results.Outcome]:
        return await self.call(
            "submit_program",
            results.Outcome,
            run_id=run_id,
            parent_id=parent_id,
            code=code,
            edits=edits,
            concepts=list(concepts),
            summary=summary,
        )

    async def submit_yaml_mutation(
        self,
        run_id: str,
        mutation: str,
        *,
        island: int = 0,
        parent_id: str = "",
        concepts: Sequence[str] = (),
        summary: str = "",
    ) -> Answer[results.Outcome]:
        return await self.call(
            "submit_yaml_mutation",
            results.Outcome,
            run_id=run_id,
            mutation=mutation,
            island=island,
            parent_id=parent_id,
            concepts=list(concepts),
            summary=summary,
        )

    async def auto_search(
        self,
        run_id: str,
        steps: int = 0,
        minutes: float = 1,
        *,
        finish_within: float = 0,
        patience: int = 0,
    ) -> Answer[results.Outcome]:
        return await self.call(
            "auto_search",
            results.Outcome,
            run_id=run_id,
            steps=steps,
            minutes=minutes,
            finish_within=finish_within,
            patience=patience,
        )

    async def get_submission(
        self, run_id: str, submission_id: str = "best", from_line: int = 1
    ) -> Answer[results.Outcome]:
        return await self.call(
            "get_submission",
            results.Outcome,
            run_id=run_id,
            submission_id=submission_id,
            from_line=from_line,
        )

    async def get_toon_report(self, run_id: str, island: int = 0) -> Answer[results.Report]:
        return await self.call("get_toon_report", results.Report, run_id=run_id, island=island)

    async def update_memorandum(
        self, run_id: str, text: str, island: int = 0
    ) -> Answer[results.Confirmation]:
        return await self.call(
            "update_memorandum", results.Confirmation, run_id=run_id, text=text, island=island
        )

    async def get_concept_tree(self, run_id: str, under: str = "") -> Answer[results.ConceptTree]:
        return await self.call("get_concept_tree", results.ConceptTree, run_id=run_id, under=under)

    async def move_concept(
        self, run_id: str, source: str, destination: str
    ) -> Answer[results.Confirmation]:
        return await self.call(
            "move_concept",
            results.Confirmation,
            run_id=run_id,
            source=source,
            destination=destination,
        )

    async def get_picture(self, run_id: str, subject: str = "progress") -> bytes:
        """Return a PNG of the run's "progress", its "best" result or its "concepts"."""
        result = await self._result("get_picture", {"run_id": run_id, "subject": subject})
        [image] = [part for part in result.content if isinstance(part, ImageContent)]
        return b64decode(image.data)

    async def record_exchanges(self, run_id: str, entries: Entries) -> Answer[results.Confirmation]:
        return await self.call(
            "record_exchanges",
            results.Confirmation,
            run_id=run_id,
            entries=entries.model_dump_json(),
        )

    async def get_exchanges(self, run_id: str, parent_id: str = "") -> Answer[Ledger]:
        return await self.call("get_exchanges", Ledger, run_id=run_id, parent_id=parent_id)

    async def finish_run(self, run_id: str) -> Answer[results.Finished]:
        return await self.call("finish_run", results.Finished, run_id=run_id)

    async def delete_run(self, run_id: str) -> Answer[results.Confirmation]:
        return await self.call("delete_run", results.Confirmation, run_id=run_id)


@contextmanager
def _ungrouped() -> Iterator[None]:
    """Unwrap an error from the SDK's exception groups, which wrap the caller's errors too."""
    try:
        yield
    except BaseExceptionGroup as group:
        error: BaseException = group
        while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
            error = error.exceptions[0]
        if isinstance(error, MCPError):
            raise Refused(
                f"A call to the server failed ({error}). What it had acknowledged is safe, and "
                "`evogrove resume` carries a run on."
            ) from error
        raise error from error.__cause__


@asynccontextmanager
async def connect(
    workspace: Path | None = None,
    *,
    allow: Sequence[Path] = (),
    unconfined: bool = False,
    cluster: str | None = None,
    wait: float | None = None,
    for_data: bool = False,
    mode: str = "auto",
    on_progress: OnProgress | None = None,
) -> AsyncIterator[Session]:
    """Start `evogrove serve` with this Python, and talk to it over stdio.

    With `for_data`, the server loads torch for a forest run while it starts.
    """
    launch = Launch(workspace, allow, unconfined, cluster, wait, for_data)
    command, *arguments = launch.command()
    server = StdioServerParameters(command=command, args=arguments, env=launch.environment())
    with _ungrouped():
        async with Client(server, mode=mode, validate_tool_results=False) as client:
            yield Session(client, on_progress)


@asynccontextmanager
async def connect_http(
    url: str,
    token: str | None = None,
    *,
    workspace: Path | None = None,
    mode: str = "auto",
    on_progress: OnProgress | None = None,
) -> AsyncIterator[Session]:
    """Talk to a running `evogrove serve --http`. Failing to reach it raises `Refused`.

    The token is `token`, else EVOGROVE_TOKEN, else for a server on loopback that of `workspace`.
    """
    with _ungrouped():
        async with (
            http_transport(url, token, workspace) as transport,
            Client(transport, mode=mode, validate_tool_results=False) as client,
        ):
            yield Session(client, on_progress)
