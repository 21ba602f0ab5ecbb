"""This module draws a program run's best construction with its task's own draw.py."""

from collections.abc import Sequence
from io import BytesIO

import anyio
from PIL import Image

from evogrove.engine.errors import UserError
from evogrove.engine.runs.program_search import ProgramSearch
from evogrove.engine.runs.run import Run
from evogrove.engine.sandbox import ResourceLimits, Sandbox, WorkerError, WorkerLost
from evogrove.report.palette import Theme

SIDE = 800  # pixels
SECONDS = 10.0  # for one theme
_DRAW_WORKER = "evogrove.report.draw_worker"


def has_drawing(run: Run[ProgramSearch]) -> bool:
    return (run.search.task.folder / "draw.py").is_file()


async def draw_best(
    run: Run[ProgramSearch], sandbox: Sandbox, themes: Sequence[Theme]
) -> list[bytes]:
    """Return a PNG for each theme, or raise a UserError that says why there is none."""
    if not has_drawing(run):
        raise UserError("This task has no draw.py, so its constructions cannot be drawn.")
    if run.best is None:
        raise UserError("No program has been scored yet, so there is nothing to draw.")
    if not (construction := await run.store.state(run.id, run.best)):
        raise UserError("The scorer returned no `construction`, so there is nothing to draw.")
    task = run.search.task
    arguments = {
        "folder": str(task.folder),
        "construction": construction.decode(),
        "parameters": dict(task.parameters),
        "side": SIDE,
    }
    try:
        worker = await sandbox.start(
            f"{_DRAW_WORKER}:DrawWorker",
            limits=ResourceLimits(message_mb=4),
            preload=[_DRAW_WORKER, "matplotlib.backends.backend_agg"],
            readable=[task.folder],
        )
        try:
            replies = [
                await worker.call("paint", arguments | {"theme": theme}, SECONDS)
                for theme in themes
            ]
        finally:
            await worker.close()
    except WorkerLost as lost:
        raise UserError(f"The task's draw.py {lost.reason}.") from None
    except WorkerError as error:
        replies = [str(error).strip().splitlines()[-1]]
    return [await anyio.to_thread.run_sync(_as_png, reply) for reply in replies]


def _as_png(reply: object) -> bytes:
    """Encode pixels as a PNG outside the sandbox, so that only colours come from draw.py."""
    if not isinstance(reply, bytes) or len(reply) != 3 * SIDE * SIDE:
        cause = reply[:300] if isinstance(reply, str) else "it gave no picture"
        raise UserError(f"The task's draw.py failed: {cause}.")
    png = BytesIO()
    Image.frombytes("RGB", (SIDE, SIDE), reply).quantize(dither=Image.Dither.NONE).save(png, "png")
    return png.getvalue()
