"""This module shows the progress of an unattended run on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from threading import Event, Thread

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from evogrove.client.unattended.progress import Progress, Tally
from evogrove.engine.text.wording import counted

LOG_SECONDS = 10  # between lines, where standard error is not a terminal
_ISLAND_ROWS = 16


def printable(text: str) -> str:
    """Blank out control characters, so that text from outside cannot steer the terminal."""
    return "".join(each if each.isprintable() else " " for each in text)


def short_score(score: float | None) -> str:
    return "none" if score is None else f"{score:.7g}"


def status_line(progress: Progress) -> str:
    used = progress.used()
    parts = [
        f"{timedelta(seconds=round(60 * used['minutes']))}",
        counted(progress.steps, "step"),
        f"best {progress.brief.metric} {short_score(progress.best)}",
    ]
    if progress.plan.settings.model:
        parts.append(f"{used['tokens']:,} tokens")
        if used["cost"] or not progress.unpriced:
            parts.append(f"{'at least ' * progress.unpriced}${used['cost']:.4f}")
    return ", ".join(parts)


def _islands(tallies: list[Tally]) -> Table:
    table = Table("island", "steps", "best", "accepted", "tokens", "cost", box=None)
    for column in table.columns:
        column.justify = "right"
    for island, tally in enumerate(tallies[:_ISLAND_ROWS]):
        rate = f"{tally.gains / tally.steps:.0%}" if tally.steps else "-"
        cost = f"${tally.cost:.4f}" if tally.cost else "-"
        cells = (short_score(tally.best), rate, f"{tally.tokens:,}", cost)
        table.add_row(str(island), str(tally.steps), *cells)
    if more := len(tallies[_ISLAND_ROWS:]):
        table.caption = f"and {more} more"
    return table


def view(progress: Progress) -> RenderableType:
    fraction = progress.fraction()
    line = Table.grid(padding=(0, 1))
    line.add_row(
        ProgressBar(None if fraction is None else 1, fraction or 0, width=24),
        Text(status_line(progress)),
    )
    parts: list[RenderableType] = [line]
    if progress.plan.settings.model:
        parts.append(_islands(progress.islands))
    if progress.notice:
        parts.append(Text(printable(progress.notice), "yellow"))
    return Group(*parts)


@contextmanager
def showing(progress: Progress) -> Iterator[None]:
    """Show a live view on a terminal. Elsewhere, log a status line now and then, and each error."""
    console = Console(stderr=True)
    if console.is_terminal:
        with Live(console=console, get_renderable=lambda: view(progress), redirect_stdout=False):
            yield
        return
    over = Event()

    def log() -> None:
        seconds, notice = 0, ""
        while not over.wait(1):
            if notice != (notice := progress.notice) and notice:
                console.out(printable(notice), highlight=False)
            if (seconds := seconds + 1) % LOG_SECONDS == 0:
                console.out(status_line(progress), highlight=False)

    logger = Thread(target=log, daemon=True)
    logger.start()
    try:
        yield
    finally:
        over.set()
        logger.join()
        console.out(status_line(progress), highlight=False)
