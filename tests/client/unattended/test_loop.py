"""Both loops, against a real server and the loopback provider."""

import itertools
import random

import pytest

from evogrove.client.errors import LoopError, Refused
from evogrove.client.llm.prompts import BUILT_IN, Prompts
from evogrove.server.results import Confirmation
from evogrove.server.results.exchanges import Ledger

pytestmark = pytest.mark.anyio

_numbers = itertools.count()


@pytest.fixture
def new_run(session, home, write_task):
    async def start(settings="", **arguments):
        folder = write_task(home / f"task-{next(_numbers)}", settings)
        return (await session.start_run(folder, **arguments)).facts.run_id

    return start


async def ledger(session, run_id, parent_id=""):
    return (await session.call("get_exchanges", Ledger, run_id=run_id, parent_id=parent_id)).facts


async def test_a_step_is_one_call_and_is_stored_with_its_cost(session, provider, drive, new_run):
    run_id = await new_run()
    progress = await drive(run_id, steps=3, price=["openai:mock=2,10"])
    assert (progress.best, progress.steps, len(provider.requests)) == (4, 3, 3)
    assert progress.used()["cost"] == pytest.approx(3 * 0.003)
    assert {request.temperature for request in provider.requests} == {0.75}
    [system] = {request.messages[0] for request in provider.requests}
    assert "Return a good number." in system
    assert not any(word in system for word in ("submit_program", "get_parent", run_id))
    best = (await session.get_submission(run_id)).facts
    assert (best.source, best.concepts) == ("def solve():\n    return 4\n", ["constant/literal"])

    whole = await ledger(session, run_id)
    assert sum(total.input_tokens for total in whole.totals) == 3000 and not whole.open_steps
    [first] = (await ledger(session, run_id, "p1")).exchanges
    assert [first.system, first.prompt] == provider.requests[0].messages
    assert (first.reply, first.cost) == (provider.program(2), pytest.approx(0.003))
    told, _ = await session.call_once("get_exchanges", run_id=run_id)
    assert "openai:mock: 3 steps, 3000 tokens read, 300 written, $0.0090" in told


async def test_a_bad_reply_gets_one_repair_turn_and_then_fails(session, provider, drive, new_run):
    run_id = await new_run(options="policy: greedy")
    edit = "<<<<<<< SEARCH\n    return {}\n=======\n    return 7\n>>>>>>> REPLACE"
    provider.script += ["<think>```\nno\n```</think>Sure!\n```\ndef solve(): return 2\n```\nDone."]
    provider.script += [{"text": "```python\ndef solve():", "cut": 1}, provider.program(3)]
    provider.script += [edit.format(99), edit.format(3)]
    provider.script += ["", "I would rather not."]
    provider.script += [provider.program(3), "```python\ndef solve(:\n```"]
    progress = await drive(run_id, steps=6)
    assert not provider.script and len(provider.requests) == 9
    assert "cut off" in provider.requests[2].messages[-1]
    assert provider.requests[4].messages[:3] == [*provider.requests[3].messages, edit.format(99)]
    assert "empty" in provider.requests[6].messages[-1]
    endings = {total.ending: total.steps for total in (await ledger(session, run_id)).totals}
    assert endings == {"led": 3, "unusable": 1, "repeat": 1, "failed": 1}
    assert (progress.best, progress.unsubmitted) == (7, 2)


@pytest.mark.parametrize(
    ("limits", "calls"),
    [
        ({"tokens": 2300}, 3),
        ({"cost": 0.002, "price": ["openai:mock=1,1"]}, 2),
        ({"target_score": 5}, 4),
        ({"minutes": 0}, 0),
        ({"steps": 5, "parallel": 4}, 5),
    ],
)
async def test_each_limit_ends_the_search(provider, drive, new_run, limits, calls):
    await drive(await new_run(), **limits)
    assert len(provider.requests) == calls


async def test_a_minimised_target_is_reached_from_above(provider, drive, new_run):
    provider.script += map(provider.program, (5, 0.5, -1, -9))
    assert (await drive(await new_run("minimise: true"), target_score=0)).best == -1


async def test_money_cannot_be_limited_without_a_price(drive, new_run):
    with pytest.raises(LoopError, match="--price openai:mock="):
        await drive(await new_run(), cost=1)


async def test_no_island_waits_for_another(provider, drive, new_run, monkeypatch):
    monkeypatch.setattr("evogrove.client.unattended.supervisor.GRACE_SECONDS", 0)
    provider.script.append({"hang": 1})
    progress = await drive(await new_run(islands=3), target_score=9, parallel=3)
    assert progress.best >= 9
    assert sum(island.steps > 0 for island in progress.islands) == 2


async def test_the_model_that_gains_gets_most_steps(provider, drive, new_run):
    values = itertools.count(2)
    provider.answer = lambda request: provider.program(
        next(values) * (1 if request.body["model"] == "good" else -1)
    )
    await drive(await new_run(), steps=30, model=["openai:bad", "openai:good"])
    assert 22 <= sum(request.body["model"] == "good" for request in provider.requests) < 30
    # The context is capped, so a late prompt is no longer than one once the lists have filled.
    sizes = [len(request.messages[1]) for request in provider.requests]
    assert max(sizes[20:]) < 1.3 * max(sizes[:20])


async def test_a_reply_on_record_is_not_paid_for_again(session, provider, drive, new_run):
    run_id = await new_run()
    provider.script += ["No code here.", {"status": 401}]
    with pytest.raises(LoopError, match="key was refused"):
        await drive(run_id, steps=1)
    assert (await ledger(session, run_id)).open_steps == ["p1"]
    progress = await drive(run_id, steps=0)
    assert provider.requests[2].messages == provider.requests[1].messages
    assert (len(provider.requests), progress.best, progress.steps) == (3, 2, 1)
    assert not (await ledger(session, run_id)).open_steps


async def test_the_forest_loop_gives_each_role_its_own_evidence(session, provider, drive, home):
    rng = random.Random(0)
    rows = [(rng.uniform(-2, 2), rng.uniform(-2, 2)) for _ in range(200)]
    (home / "t.csv").write_text("a,b,y\n" + "".join(f"{a},{b},{a * b + a}\n" for a, b in rows))
    run_id = (await session.start_run(home / "t.csv", target="y", islands=2)).facts.run_id
    product = "```yaml\nadd:\n  output: [\"lambda input: input['a'] * input['b']\"]\n```"
    mutations = iter(["```yaml\nadd: [unclosed\n```", product, "Sorry.", "Sorry again."])

    def role(request):
        openings = {"scientist": "You are the sc", "engineer": "You are the en"}
        openings |= {"summary": "Summarise", "memorandum": "The memorandum"}
        return next(r for r, opening in openings.items() if request.messages[0].startswith(opening))

    provider.answer = lambda request: (
        next(mutations, product.replace("*", "/"))
        if role(request) == "engineer"
        else f"<think>Hmm.</think>WORDS-OF-{role(request)}"
    )
    progress = await drive(run_id, steps=2, memorandum_every=1)
    assert progress.best > 0.99 and progress.unsubmitted == 1
    assert [(tally.steps, tally.gains) for tally in progress.islands] == [(1, 1), (1, 0)]
    await drive(run_id, steps=1, fill=True)
    assert (await session.get_brief(run_id)).facts.steps > 2

    calls = {}
    for request in provider.requests:
        calls.setdefault(role(request), []).append(request)
    assert len(calls["summary"]) == len(calls["memorandum"]) == 1
    assert [request.temperature for request in calls["scientist"]] == [0.35, 0.5, 0.35]
    assert {request.temperature for request in calls["engineer"]} == {0}
    scientist, engineer = (
        "\n".join(calls[name][-1].messages) for name in ("scientist", "engineer")
    )
    for text in (scientist, engineer):
        assert "WORDS-OF-summary" in text and "input['a'] * input['b']" in text
        assert "Hmm." not in text and "Next: call" not in text
    assert "WORDS-OF-memorandum" in scientist and "```toon" in scientist
    assert "WORDS-OF-memorandum" not in engineer and "```toon" not in engineer
    assert "WORDS-OF-scientist" in engineer
    assert "YAML" in calls["engineer"][1].messages[-1]


async def test_one_file_changes_both_the_loop_and_the_menu(session, provider, drive, new_run, home):
    async def menu(name, **arguments):
        return (await session.client.get_prompt(name, arguments)).messages[0].content.text

    listed = (await session.client.list_prompts()).prompts
    assert {prompt.name for prompt in listed} == {"search_program", "search_forest"}
    text = await menu("search_forest", data="{{ 1 + 1 }}.csv", target="y")
    assert "{{ 1 + 1 }}.csv" in text and "20 steps" in text
    assert (BUILT_IN / "scientist.jinja").read_text().strip() in text

    own = home / "workspace" / "prompts"
    own.mkdir()
    (own / "programmer.jinja").write_text("Write like Knuth.\n", encoding="utf-8-sig")
    assert (await menu("search_program", steps="5")).endswith("\nWrite like Knuth.")
    await drive(await new_run(), steps=1, prompts=own)
    assert provider.requests[0].messages[0].startswith("Write like Knuth.")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("programer.jinja", "", "replaces no prompt"),
        ("scientist.jinja", "{{ nothing }}", "'nothing' is undefined"),
        ("engineer.jinja", "{% if %}", "cannot be used"),
        ("call_repair.jinja", "Again.", "block user"),
    ],
)
def test_a_broken_template_is_found_at_the_start(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(LoopError, match=cause):
        Prompts([tmp_path])


async def test_malformed_entries_are_refused_whole(session, new_run):
    run_id = await new_run()
    sound = '{"parent_id": "p1", "role": "r", "model": "m", "prompt": "", "reply": ""%s}'
    for more, cause in [(', "cost": -1', "exchanges.1.cost"), (', "island": 5', "no island 5")]:
        entries = f'{{"exchanges": [{sound % ""}, {sound % more}]}}'
        with pytest.raises(Refused, match=cause):
            await session.call("record_exchanges", Confirmation, run_id=run_id, entries=entries)
    assert not (await ledger(session, run_id)).totals
