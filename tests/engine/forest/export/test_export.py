"""The exported module, against the engine's own predictions for rows that it did not learn from."""

import ast
import json
import re
import runpy
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest
import torch

from evogrove.engine.forest.dataset.samples import Samples
from evogrove.engine.forest.dataset.storage import write_run_data
from evogrove.engine.forest.execution.cache import Cache
from evogrove.engine.forest.execution.executor import Executor
from evogrove.engine.forest.export import FittedGraph
from evogrove.engine.forest.export.final_fit import FinalFit
from evogrove.engine.forest.export.model_files import write_model
from evogrove.engine.forest.graph import vocabulary
from evogrove.engine.forest.graph.island_state import IslandState, Verdict, from_plain, to_plain
from evogrove.engine.forest.learners.registry import HELPERS
from evogrove.engine.forest.proposer.seeds import seed_mutation
from evogrove.engine.forest.runtime.fit_apply import Fit
from evogrove.engine.forest.scoring.validation import CrossValidation
from evogrove.engine.forest.service import ForestService
from evogrove.engine.forest.warm_start import graph_as_seed
from evogrove.tasks.data.loading import dataset_from_memory, load_dataset
from evogrove.tasks.data.settings import DataSettings

NEW = 24
ODD = 'x"""\'); raise SystemExit #\\ {{ 1 }} é'
TABLE_GRAPH = """
"@globals":
  rate: "torch.full((1,), 0.5)"
  mix: "torch.randn(2, 3)"
"@squash": ["lambda globals: lambda x: torch.tanh(globals['rate'] * x)"]
"@ranked": ["lambda: lambda x: fit.rank(x)"]
grid: ["lambda: torch.linspace(-1, 1, 4)"]
pair: ["lambda input: fit.standardise([input['a'], input['b']])"]
output:
  - "lambda input: input['a']"
  - "lambda input: input['a'].log()"
  - "lambda input: input['day'] % 7"
  - "lambda input: torch.stack([input[c] for c in input], 1).nan_to_num().cumsum(1)[:, -2]"
  - "lambda input, squash: squash(input['b'])"
  - "lambda input, ranked: ranked(input['a']) * ranked(input['b'])"
  - "lambda input, grid: (input['a'][:, None] - grid).relu()"
  - "lambda pair, globals: F.softplus(pair @ globals['mix'])"
  - "lambda pair: (pair @ fit.normal(2, 1)).squeeze().cos() * math.pi"
  - "lambda input: input['a'][:, None] > fit.quantiles(input['a'], 3)"
  - "lambda input: fit.standardize(input['b']).square()"
  - "lambda input: fit.spline(input['b'], 4)"
  - "lambda input: fit.one_hot(input['kind'])"
  - "lambda input: fit.count(input['kind'], input['flag'])"
  - "lambda input: fit.group_mean(input['a'], input['kind'])"
  - "lambda input: fit.target_encode(input['kind'])"
  - "lambda pair: (pair[:, None] - fit.landmarks(pair, 5)).norm(dim=2)"
  - "lambda pair: fit.rbf(pair, 12)"
  - "lambda pair: fit.linear(fit.spline(pair, 3))"
  - "lambda input: fit.boost([input['a'], input['b']], 5, 0.3, categories=[input['kind']])"
  - "lambda pair: fit.leaves(pair, 4, 2)"
  - "lambda pair: fit.boost(pair, 2, rate=0.8)"
  - "lambda pair: fit.kernel(pair, count=32)"
  - "lambda pair: fit.network(pair, width=8, steps=20)"
ridge_w: ["lambda input, y: 1 + input['flag'] + (y > 0)"]
ridge_g: ["lambda residual: 1 / (1 + residual.abs())"]
"""
SERIES_OUTPUTS = [
    f"lambda input: {call}.flatten(1)".replace("X", "input['series']")
    for call in (
        *("fit.convolve(X, 100)", "fit.shapelets(X, 30)", "fit.compete(X, 2)", "fit.msrf(X)"),
        *("fit.intervals(X, 2)", "fit.stretch(X, input['length'], 8)", "fit.sorted(X)"),
    )
]


@dataclass
class Exported:
    folder: Path
    module: dict
    rows: Any
    engine: np.ndarray

    def answer(self, rows):
        numbers, probabilities = self.module["model"].answer(rows)
        return probabilities if probabilities.shape[1] else numbers

    def row(self, index):
        rows = self.rows
        return rows.iloc[index].to_dict() if hasattr(rows, "iloc") else rows[index]


def export(dataset, rows, folder, graph="", more=()):
    """The last NEW rows are a test file, so the model is the one that scores the holdout."""
    classes = dataset.schema.classes
    dataset = replace(dataset, test_rows=NEW)
    about = write_run_data(dataset, "log_loss" if classes else "r2", 0, folder / "data")
    seed = graph_as_seed(graph) if graph else seed_mutation(about, linear=bool(more))
    seed = replace(seed, add=seed.add | {"output": (*seed.add["output"], *more)})
    service = ForestService()
    service.load(str(folder / "data"), {"configurations": 2}, 0, "cpu")
    state, verdict = service.step(to_plain(IslandState()), to_plain(seed), {})
    assert [fate for fate in from_plain(Verdict, verdict).fates if fate.outcome == "failed"] == []
    state = from_plain(IslandState, state)
    every_node = {node: options[0].id for node, options in state.graph.nodes.items()}
    state = replace(state, population=(every_node,))

    service.load(str(folder / "data"), {}, 0, "cpu", with_holdout=True)
    _, fitted = service.conclude(to_plain(state))
    write_model(from_plain(FittedGraph, fitted), dataset.schema, "A test.", folder)

    # The search's own machinery must agree, given the same training rows and globals.
    fit = FinalFit(service.executor, about.metric, state, [])
    both = service._rows.map(lambda *parts: np.concatenate(parts), service._holdout)
    executor = Executor(
        Samples.on_device(both, about, torch.device("cpu")), Cache(2**28), 60, lambda ids: None
    )
    places = np.arange(len(dataset.target))
    split = replace(executor.samples.split("search", 0, places[:-NEW], places[-NEW:]), final=True)
    assert (fit._plan.weight and fit._plan.reweight) or not graph
    (result,) = CrossValidation(executor, [split], about.metric).results([fit._plan], split)
    engine = result.predicted.softmax(1) if classes else result.predicted[:, 0]
    return Exported(folder, runpy.run_path(str(folder / "model.py")), rows[-NEW:], engine.numpy())


def table(folder, labels):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "a": rng.normal(size=144),
            "b": np.where(rng.random(144) < 0.1, np.nan, rng.normal(size=144)),
            "kind": rng.choice(["red", "green", ODD], 144),
            "flag": rng.random(144) < 0.5,
            "day": pd.date_range("2024-01-01", periods=144),
            ODD: rng.normal(size=144),
        }
    )
    y = (rows.a + rows.b.fillna(0) ** 2 + (rows.kind == "red") + rows[ODD]).to_numpy()
    if labels:
        y = np.array(labels)[y.argsort().argsort() * len(labels) // len(y)]
    dataset = dataset_from_memory(rows, y, classify=bool(labels))
    return export(dataset, rows, folder, TABLE_GRAPH, [f"lambda input: input[{ODD!r}]"])


def series(folder):
    rng = np.random.default_rng(0)
    y = np.arange(72) % 3
    rows = [rng.normal(size=(2, rng.integers(30, 41))) * (1 + label) for label in y]
    rows[0], rows[-1][0, 3:6] = rng.normal(size=(2, 40)), np.nan
    dataset = dataset_from_memory(rows, y, classify=True)
    return export(dataset, rows, folder, more=SERIES_OUTPUTS)


def segments(folder):
    dataset = load_dataset("structural-break", settings=DataSettings(rows=60))
    inputs = dataset.inputs
    rows = [
        (full[: int(length)], int(boundary))
        for full, length, boundary in zip(
            inputs["full"], inputs["full_len"], inputs["pre_len"], strict=True
        )
    ]
    return export(dataset, rows, folder)


MAKERS = {
    "number": lambda folder: table(folder, ()),
    "two classes": lambda folder: table(folder, ("=1+1", ODD)),
    "many classes": lambda folder: table(folder, (3, 5, 8, 13)),
    "series": series,
    "segments": segments,
}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    made = {}

    def get(kind):
        if kind not in made:
            made[kind] = MAKERS[kind](tmp_path_factory.mktemp("model"))
        return made[kind]

    return get


def test_every_fit_helper_is_tried_here():
    tried = re.findall(r"fit\.(\w+)", TABLE_GRAPH + " ".join(SERIES_OUTPUTS))
    tried += ["text_linear", "text_components", "text_matches", "text_length"]  # see their tests
    assert set(tried) == set(HELPERS) == {n for n in vars(Fit) if not n.startswith("_")}


@pytest.mark.parametrize("kind", MAKERS)
def test_it_agrees_with_the_engine_on_a_batch_and_on_each_row(exported, kind):
    model = exported(kind)
    assert model.engine.std(0).min() > 0
    np.testing.assert_allclose(model.answer(model.rows), model.engine, rtol=1e-5)
    alone = np.concatenate([model.answer(model.row(index)) for index in range(NEW)])
    np.testing.assert_allclose(alone, model.engine, rtol=1e-5)


def test_it_needs_only_torch_and_numpy(exported):
    model = exported("two classes")
    tree = ast.parse((model.folder / "model.py").read_text(encoding="utf-8"))
    imported = {n.module for n in ast.walk(tree) if isinstance(n, ast.ImportFrom)}
    imported |= {a.name for n in ast.walk(tree) if isinstance(n, ast.Import) for a in n.names}
    assert {name.split(".")[0] for name in imported} - sys.stdlib_module_names == {"numpy", "torch"}

    script = (
        "import json, sys; sys.modules.update(evogrove=None, pandas=None); import model; "
        "print(json.dumps(model.predict(json.load(sys.stdin)).tolist()))"
    )
    rows = model.rows.to_json(orient="records", date_format="iso")
    printed = subprocess.check_output(
        [sys.executable, "-c", script], input=rows, cwd=model.folder, text=True
    )
    assert json.loads(printed) == [("=1+1", ODD)[best] for best in model.engine.argmax(1)]


def test_the_files_that_it_carries_share_no_name(exported):
    tree = ast.parse((exported("number").folder / "model.py").read_text(encoding="utf-8"))
    names = [node.name for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    names += [ast.unparse(node.targets[0]) for node in tree.body if isinstance(node, ast.Assign)]
    assert sorted(names) == sorted(set(names) - vocabulary.BUILTINS)


def test_the_weights_hold_no_pickle(exported):
    path = exported("many classes").folder / "weights.npz"
    assert all(name.endswith(".npy") for name in zipfile.ZipFile(path).namelist())
    with np.load(path, allow_pickle=False) as arrays:
        assert {arrays[name].dtype.kind for name in arrays} <= set("biuf")


@pytest.mark.parametrize("wild", [1e6, -1e30, 1e300, np.inf, None])
def test_one_wild_value_wrecks_no_prediction(exported, wild):
    model = exported("number")
    rows = model.rows.astype({"a": object})
    rows.iloc[0, 0] = wild
    predicted = model.answer(rows)
    assert abs(predicted[0] - model.engine.mean()) < 2 * np.ptp(model.engine)
    np.testing.assert_allclose(predicted[1:], model.engine[1:], rtol=1e-5)


def test_columns_go_by_name_and_an_unseen_category_counts_as_missing(exported):
    model = exported("number")
    shuffled = model.rows[model.rows.columns[::-1]].assign(extra="x").rename(columns={"a": " A"})
    np.testing.assert_allclose(model.answer(shuffled), model.engine, rtol=1e-5)
    unseen, missing = (model.answer(model.rows.assign(kind=kind)) for kind in ("mauve", None))
    assert np.isfinite(unseen).all()
    assert (unseen == missing).all()
    assert model.answer(model.rows[:0]).shape == (0,)
    with pytest.raises(ValueError, match="lack the column 'b'"):
        model.answer(model.rows.drop(columns="b"))


def test_threads_may_share_a_model(exported):
    model = exported("number")
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda index: model.answer(model.row(index)), range(NEW)))
    np.testing.assert_allclose(np.concatenate(answers), model.engine, rtol=1e-5)


def test_a_structural_break_model_is_an_entry_to_the_competition(exported, tmp_path):
    model = exported("segments")
    frames = [
        pd.DataFrame(
            {"value": values, "period": (np.arange(len(values)) >= boundary).astype(int)},
            pd.MultiIndex.from_product([[id], range(len(values))], names=["id", "time"]),
        )
        for id, (values, boundary) in enumerate(model.rows[:4])
    ]
    model.module["train"](pd.concat(frames), pd.Series([0, 1, 0, 1]), str(tmp_path))
    unread = iter(frames)
    answers = model.module["infer"](unread, str(tmp_path))
    assert next(answers) is None
    assert next(answers) == pytest.approx(model.engine[0, 1], rel=1e-5)
    assert next(unread) is frames[1]
    assert list(answers) == pytest.approx(model.engine[2:4, 1], rel=1e-5)
    assert "infer" not in exported("series").module
