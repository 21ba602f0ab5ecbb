"""Forest runs, through a real server and real confined workers."""

import itertools
import json
import runpy

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from evogrove.client.errors import Refused

pytestmark = pytest.mark.anyio

PRODUCT = "lambda input: input['a'] * input['b']"
LINEAR = "seed_graph: linear\n"


def adding(*outputs, **nodes):
    return json.dumps({"add": nodes | {"output": outputs}})


def frame(seed=0, rows=150, labels=(), kinds=("red", "green", "blue")):
    """The target is mostly a product, which no seed graph can see."""
    rng = np.random.default_rng(seed)
    a, b, noise = rng.normal(size=(3, rows)).round(3)
    kind = rng.choice(kinds, rows)
    y = (2 * a * b + 0.5 * a + (kind == "red") * b + 0.2 * noise).round(3)
    if labels:
        y = np.array(labels)[y.argsort().argsort() * len(labels) // rows]
    return pd.DataFrame({"a": a, "b": b, "kind": kind, "y": y})


def model_of(finished):
    return runpy.run_path(next(f for f in finished.facts.files if f.endswith("model.py")))


@pytest.fixture(scope="module")
def saved(home):
    numbers = itertools.count()

    def save(rows):
        rows.to_csv(path := home / f"table-{next(numbers)}.csv", index=False)
        return path

    return save


@pytest.fixture(scope="module")
def start(session, saved):
    async def start(rows, options="", **arguments):
        brief = await session.start_run(
            saved(rows), target="y", options=LINEAR + options, **arguments
        )
        return brief.facts

    return start


def _probability(reference):
    return lambda y, model, rows: reference(y == "yes", model["predict_proba"](rows)[:, 1])


def _label(reference, **arguments):
    return lambda y, model, rows: reference(y, model["predict"](rows), **arguments)


TWO, THREE = ("no", "no", "yes"), ("low", "mid", "top")
METRICS = {
    "roc_auc": (TWO, _probability(metrics.roc_auc_score)),
    "average_precision": (TWO, _probability(metrics.average_precision_score)),
    "log_loss": (TWO, _probability(metrics.log_loss)),
    "f1": (TWO, _label(metrics.f1_score, pos_label="yes")),
    "accuracy": (THREE, _label(metrics.accuracy_score)),
    "balanced_accuracy": (("low", *THREE), _label(metrics.balanced_accuracy_score)),
    "r2": ((), _label(metrics.r2_score)),
    "rmse": ((), _label(metrics.root_mean_squared_error)),
    "mae": ((), _label(metrics.mean_absolute_error)),
}


@pytest.mark.parametrize("metric", METRICS)
async def test_the_holdout_score_is_what_scikit_learn_gives_the_model(
    session, start, saved, metric
):
    labels, reference = METRICS[metric]
    test = frame(1, 60, labels)
    options = "" if metric in ("roc_auc", "accuracy", "r2") else f"metric: {metric}"
    brief = await start(frame(0, 150, labels), options, test=saved(test))
    assert (brief.metric, brief.minimise) == (metric, metric in ("log_loss", "rmse", "mae"))
    step = (await session.submit_yaml_mutation(brief.run_id, adding(PRODUCT))).facts
    assert step.status == "accepted"
    assert 0 < step.score == step.best_score
    assert (step.score < brief.best_score) == brief.minimise

    finished = await session.finish_run(brief.run_id)
    score, (low, high) = finished.facts.holdout_score, finished.facts.detail["holdout_interval"]
    assert score == pytest.approx(reference(test.y, model_of(finished), test), rel=1e-5)
    assert low < score <= high


def _waves(rng, count):
    labels = np.arange(count) % 2
    steps = np.arange(24)
    return labels, [np.sin(steps) * (1 + label) + 0.3 * rng.normal(size=24) for label in labels]


def _ucr(folder, labels, waves):
    np.savetxt(folder / "waves.tsv", np.column_stack([labels, waves]), fmt="%.4g", delimiter="\t")
    return folder / "waves.tsv", ""


def _ts(folder, labels, waves):
    lines = ["@problemName waves", "@univariate false", "@classLabel true 0 1", "@data"]
    for index, (label, wave) in enumerate(zip(labels, waves, strict=True)):
        channel = ",".join(f"{value:.3f}" for value in wave[: 24 - index % 5])
        lines.append(f"{channel}:{channel}:{label}")
    (folder / "waves.ts").write_text("\n".join(lines))
    return folder / "waves.ts", ""


def _npz(folder, labels, waves):
    np.savez(folder / "waves.npz", X=waves, y=labels)
    return folder / "waves.npz", ""


def _long(folder, labels, waves):
    id, time = np.divmod(np.arange(np.size(waves)), 24)
    rows = pd.DataFrame({"id": id, "time": time, "value": np.ravel(waves), "label": labels[id]})
    rows.drop(index=[5, 100]).to_parquet(folder / "waves.parquet")
    return folder / "waves.parquet", "label"


@pytest.mark.parametrize("write", [_ucr, _ts, _npz, _long])
async def test_series_go_from_a_file_to_a_model_that_reads_that_file(session, home, write):
    from evogrove.engine.forest.dataset.schema import Schema
    from evogrove.tasks.data.loading import read_rows

    labels, waves = _waves(np.random.default_rng(0), 50)
    path, target = write(home, labels, waves)
    run = (await session.start_run(path, target=target, options=LINEAR)).facts.run_id
    finished = await session.finish_run(run)
    assert finished.facts.holdout_score > 0.9
    model = model_of(finished)["model"]
    predicted = model.predict(read_rows(path, Schema.model_validate(model.schema)).rows)
    assert (predicted.astype(int) == labels).mean() > 0.9


async def test_a_structural_break_run_ends_in_an_entry(session):
    brief = await session.start_run("structural-break", options=LINEAR + "rows: 40")
    assert "'pre_mask'" in brief.text
    assert {"train", "infer"} <= set(model_of(await session.finish_run(brief.facts.run_id)))


@pytest.fixture(scope="module")
async def plain(start):
    """A run that only bad mutations are sent to."""
    return await start(frame())


@pytest.mark.parametrize(
    ("mutation", "cause"),
    [
        (adding("lambda p: p", p=["lambda q: q"], q=["lambda p: p"]), "cycle"),
        (adding("lambda nowhere: nowhere"), "nowhere"),
        (adding("lambda input: input['kinds']"), "did you mean 'kind'"),
        (adding("lambda input: input['a'].sum()"), "one row per sample"),
        (adding("lambda input: input['a'] - input['a'].mean(0)"), "fit"),
        (adding("lambda input: input['a'].__class__"), "__class__"),
        (adding("lambda input: open('x')"), "open"),
        (adding("lambda input: input['a'].abs_()"), "writes"),
        (adding("lambda input: torch.randn_like(input['a'])"), "random"),
        (adding("lambda input, y: y"), "reads y"),
        (adding("lambda input: (input['a']"), "not valid Python"),
        ("remove: [output_99]", "no such id"),
    ],
)
async def test_a_bad_mutation_fails_with_its_cause(session, plain, mutation, cause):
    outcome = await session.submit_yaml_mutation(plain.run_id, mutation)
    assert (outcome.facts.status, outcome.facts.best_score) == ("failed", plain.best_score)
    assert cause in outcome.text


async def test_what_is_no_mutation_is_refused(session, plain):
    with pytest.raises(Refused, match="Nodes go under add"):
        await session.submit_yaml_mutation(plain.run_id, f'output: ["{PRODUCT}"]')
    with pytest.raises(Refused, match="submit_yaml_mutation"):
        await session.submit_program(plain.run_id, "s0", "def solve(): ...")


async def test_sound_alternatives_count_beside_a_hang_and_an_error(session, start):
    run = (await start(frame(), "timeout: 2")).run_id
    hang = "lambda input: input['a'] + sum(i % 2 for i in range(10**15))"
    mutation = adding(hang, "lambda input: input['a'][:, 3]", PRODUCT)
    outcome = await session.submit_yaml_mutation(run, mutation)
    assert outcome.facts.status == "salvaged"
    fates = {fate["source"]: fate for fate in outcome.facts.detail["verdict"]["fates"]}
    assert fates.pop(PRODUCT)["outcome"] == "kept"
    assert [fate["outcome"] for fate in fates.values()] == ["failed", "failed"]
    assert "timed out" in outcome.text
    assert "IndexError" in outcome.text


async def test_a_mutation_that_timed_out_can_be_sent_again(session, start):
    run = (await start(frame(), "timeout: 0.5")).run_id
    hang = adding("lambda input: input['a'] + sum(i % 2 for i in range(10**15))")
    first, second = [(await session.submit_yaml_mutation(run, hang)).facts for _ in range(2)]
    assert (first.status, second.repeat, second.steps) == ("failed", False, 2)


@pytest.mark.parametrize("migration", [True, False])
async def test_a_new_best_migrates_to_one_other_island(session, start, migration):
    run = (await start(frame(), f"migration: {migration}", islands=3)).run_id
    await session.submit_yaml_mutation(run, adding(PRODUCT), island=1)
    parents = [(await session.get_parent(run, island)).facts for island in range(3)]
    assert [PRODUCT in parent.source for parent in parents] == [migration, True, False]


async def test_the_holdout_is_sealed_until_the_finish_and_counted_after(session, start, saved):
    rows, test = frame(5), frame(6, 40)
    seen = []
    for holdout in (test, test.assign(a=test.a * 1000, y=-test.y)):
        brief = await start(rows, test=saved(holdout))
        step = await session.submit_yaml_mutation(brief.run_id, adding(PRODUCT))
        report = (await session.get_toon_report(brief.run_id)).facts.report | {"run_id": ""}
        seen.append((brief.best_score, step.facts.score, report))
    assert seen[0] == seen[1]

    first = (await start(rows)).run_id
    finished = (await session.finish_run(first)).facts
    assert finished.detail["holdout_opened_before"] == 0
    assert (await session.finish_run(first)).facts.holdout_score == finished.holdout_score
    with pytest.raises(Refused, match="closed"):
        await session.submit_yaml_mutation(first, adding(PRODUCT))
    second = (await start(rows, seed=9)).run_id
    assert "opened it already" in (await session.get_brief(second)).text
    again = await session.finish_run(second)
    assert "1 earlier run opened this holdout" in again.text
    assert again.facts.holdout_score == pytest.approx(finished.holdout_score)


async def test_the_same_seed_gives_the_same_run_across_a_restart(session, start, serve, tmp_path):
    async def ending(session, run):
        await session.auto_search(run, steps=1, minutes=0)
        best = (await session.get_submission(run)).facts
        return best.source, best.score, (await session.finish_run(run)).facts.holdout_score

    slope = json.dumps(
        {
            "add": {
                "output": ["lambda input, globals: (globals['k'] * input['a']).tanh() * input['b']"]
            },
            "globals": {"k": "torch.ones(1)"},
        }
    )
    straight = (await start(frame(7), seed=3)).run_id
    await session.submit_yaml_mutation(straight, slope)
    frame(7).to_csv(path := tmp_path / "rows.csv", index=False)
    async with serve() as first:
        run = (await first.start_run(path, target="y", seed=3, options=LINEAR)).facts.run_id
        assert (await first.submit_yaml_mutation(run, slope)).facts.status == "accepted"
    path.unlink()
    async with serve() as second:
        assert await ending(second, run) == await ending(session, straight)


@pytest.fixture(scope="module")
async def earlier(session, start):
    """A run whose graph names a category by its code: red is 2."""
    run = (await start(frame().assign(note=np.arange(150)), "drop: [note]\nmetric: rmse")).run_id
    mutation = adding(PRODUCT, "lambda input: (input['kind'] == 2) * input['b']")
    step = (await session.submit_yaml_mutation(run, mutation)).facts
    assert step.status == "accepted"
    return step


async def test_a_run_goes_on_from_an_earlier_one(session, earlier):
    brief = await session.start_run(earlier.run_id, islands=2, seed=5)
    facts = brief.facts
    assert facts.run_id != earlier.run_id
    assert (facts.metric, facts.best_score, facts.steps) == ("rmse", earlier.best_score, 0)
    assert earlier.run_id in brief.text
    assert PRODUCT in (await session.get_parent(facts.run_id, 1)).facts.source
    removal = await session.submit_yaml_mutation(facts.run_id, "remove: [output_4]", island=1)
    assert removal.facts.status == "rejected"

    rescored = (await session.start_run(earlier.run_id, options="metric: r2")).facts
    assert (rescored.metric, rescored.best_score > 0.95) == ("r2", True)
    with pytest.raises(Refused, match="start_from"):
        await session.start_run(earlier.run_id, target="a")


async def test_a_graph_is_refitted_on_data_with_other_categories(session, saved, earlier):
    rows = frame(8, kinds=("red", "white", "yellow")).assign(note=np.arange(150))
    brief = await session.start_run(saved(rows), options=f"start_from: {earlier.run_id}")
    assert "'note':" not in brief.text
    finished = await session.finish_run(brief.facts.run_id)
    assert finished.facts.holdout_score < 0.3
    assert "too high" not in finished.text
    assert abs(model_of(finished)["predict"](rows) - rows.y).mean() < 0.3


async def test_what_a_starting_graph_loses_is_named(session, saved, earlier):
    options = f"start_from: {earlier.run_id}"
    brief = await session.start_run(saved(frame().drop(columns="b")), target="y", options=options)
    assert f"Left out of the starting graph: {PRODUCT} reads input['b']" in brief.text
    with pytest.raises(Refused, match="names a forest run"):
        await session.start_run("circle-packing", options=options)
    with pytest.raises(Refused, match="no run 'nowhere'"):
        await session.start_run("digits", options="start_from: nowhere")


async def test_a_program_run_starts_from_an_earlier_best(session, new_run, home, write_task):
    run, code = await new_run(), "def solve():\n    return 7\n"
    await session.submit_program(run, "s0", code, concepts=["guess/seven"])
    other = write_task(home / "other", "minimise: true")
    for task, options in ((run, ""), (other, f"start_from: {run}")):
        brief = (await session.start_run(task, options=options)).facts
        assert (brief.best_score, brief.minimise) == (7, task == other)
        assert (await session.get_parent(brief.run_id)).facts.source == code
    with pytest.raises(Refused, match="--allow"):
        await session.start_run(run, options=f"environment: {home.parent}")
