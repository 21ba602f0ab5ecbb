"""The size of a long run's report, and the time to open it against a page of plotly.js alone.

The run is generated: its programs are random text, which compresses worse than real code, and
nothing is evaluated.
"""

import random
import shutil
import tempfile
import time
from pathlib import Path
from statistics import median

import anyio
import click
from playwright.sync_api import sync_playwright
from plotly.offline import get_plotlyjs

from evogrove.engine.runs.kinds import open_run
from evogrove.engine.runs.program_search import ProgramSearch
from evogrove.engine.sandbox import Sandbox
from evogrove.engine.store import (
    Draw,
    Pending,
    Proposal,
    RunRecord,
    Store,
    StoredOutcome,
    open_store,
)
from evogrove.report.contents import Reporter
from evogrove.report.page import write_page
from evogrove.tasks.folders import builtin_tasks

RUN = "generated"
FAILURES = {"invalid": "Two circles overlap.", "timeout": "It took too long.", "error": "KeyError"}


async def generate(store: Store, steps: int, lines: int, changed: int) -> None:
    """A run whose programs have `lines` lines, of which each step rewrites `changed`."""
    rng = random.Random(0)

    def line() -> str:
        return (
            f"    v{rng.randrange(99)} = np.clip(v{rng.randrange(99)} * {rng.random():.9f}, 0, 1)"
        )

    setup = ProgramSearch.create(builtin_tasks()["circle-packing"], {}, store.run_folder(RUN))
    record = RunRecord(
        id=RUN, kind="program", task=RUN, islands=1, seed=0, setup=setup, created=time.time()
    )
    scored = [(0, 1.0, [line() for _ in range(lines)])]
    async with store.transaction() as transaction:
        await transaction.add_run(record)
        for number in range(steps + 1):
            parent, score, code = max(rng.choices(scored[-400:], k=3), key=lambda each: each[1])
            start = rng.randrange(lines - changed + 1)
            code = [*code[:start], *(line() for _ in range(changed)), *code[start + changed :]]
            score += (2.63 - score) * rng.gauss(0, 0.04)
            concepts = ["/".join(f"idea-{rng.randrange(8)}" for _ in range(3)) for _ in range(4)]
            proposal = Proposal(
                role="step" if number else "seed",
                text="\n".join(code),
                draw=Draw(island=0, parent=parent) if number else None,
                concepts=tuple(concepts),
                summary=f"Rewrite lines {start} on, to combine {' and '.join(concepts[:2])}.",
            )
            failure = rng.choice(list(FAILURES)) if number and rng.random() < 0.15 else ""
            outcome = StoredOutcome(
                status="failed" if failure else "scored",
                score=None if failure else score,
                kept=not failure,
                detail={
                    "failure": failure,
                    "cause": FAILURES.get(failure, ""),
                    "seconds": rng.random(),
                },
            )
            scored += [] if failure else [(number, score, code)]
            await transaction.add_submission(RUN, proposal, "")
            await transaction.settle(Pending(RUN, number, proposal.role, None, "", 0), outcome)


async def write(page: Path, steps: int, lines: int, changed: int) -> float:
    """Returns the seconds that the report took, once the run was open."""
    with tempfile.TemporaryDirectory() as folder:
        async with open_store(Path(folder)) as store, Sandbox() as sandbox:
            await generate(store, steps, lines, changed)
            run = await open_run(store, RUN)
            start = time.perf_counter()
            write_page(await Reporter(run, sandbox).report(), page)
            return time.perf_counter() - start


def time_to_open(page: Path, repeats: int) -> float:
    """Until every chart is drawn."""
    times = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(repeats):
            tab = browser.new_page()
            start = time.perf_counter()
            tab.goto(page.as_uri())
            tab.wait_for_selector("body[aria-busy=false]", state="attached", timeout=0)
            times.append(time.perf_counter() - start)
            tab.close()
    return median(times)


@click.command(help=__doc__)
@click.option("--steps", default=10_000, show_default=True)
@click.option("--lines", default=150, show_default=True, help="The length of each program.")
@click.option("--repeats", default=3, show_default=True, help="The median of this many is shown.")
def main(steps: int, lines: int, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "page.html")
        bare = f"<meta charset=utf-8><body aria-busy=false><script>{get_plotlyjs()}</script>"
        page.write_text(bare, encoding="utf-8")
        floor = time_to_open(page, repeats)
        print(f"plotly.js alone   {page.stat().st_size / 1e6:5.1f} MB  opens in {floor:.2f} s")
        for name, changed in (("small edits", min(5, lines)), ("whole rewrites", lines)):
            written = anyio.run(write, page, steps, lines, changed)
            opens = time_to_open(page, repeats)
            print(
                f"{name:<17} {page.stat().st_size / 1e6:5.1f} MB  opens in {opens:.2f} s  "
                f"{opens / floor:.1f}x  written in {written:.1f} s"
            )


if __name__ == "__main__":
    main()
