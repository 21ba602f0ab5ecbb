"""A fitted configuration is written as one readable module and a weights file, with no pickle."""

import ast
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from evogrove.engine.forest.dataset.layouts import layout_of
from evogrove.engine.forest.dataset.schema import Schema
from evogrove.engine.forest.graph.structure import Alternative

MODULE, WEIGHTS = "model.py", "weights.npz"
_HERE = Path(__file__).parent
_RUNTIME = _HERE.with_name("runtime")


@dataclass(frozen=True)
class FittedGraph:
    """This holds a configuration's alternatives, in dependency order, and all that was learned."""

    nodes: tuple[Alternative, ...]
    inline: tuple[Alternative, ...]
    outputs: tuple[Alternative, ...]
    states: dict[str, dict[str, Any]]  # The arrays are grouped as `prediction.Model` reads them.


def write_model(fitted: FittedGraph, schema: Schema, headline: str, folder: Path) -> list[Path]:
    arrays: dict[str, Any] = {}
    index: dict[str, dict[str, str]] = {}
    for group, state in fitted.states.items():
        index[group] = {}
        for name, array in state.items():
            index[group][name] = key = f"a{len(arrays)}"
            arrays[key] = array
    about = json.dumps({"schema": schema.model_dump(mode="json"), "states": index})
    np.savez_compressed(folder / WEIGHTS, about=np.frombuffer(about.encode(), np.uint8), **arrays)

    imports, bodies = {"import math": set[str]()}, dict[str, str]()
    _embed("prediction", imports, bodies)
    environment = Environment(
        loader=FileSystemLoader(_HERE), undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters["repr"] = repr
    text = environment.get_template("model.py.jinja").render(
        fitted=fitted,
        headline=headline,
        layout=layout_of(schema),
        weights=WEIGHTS,
        imports=[
            f"{head} {', '.join(sorted(imports[head]))}".strip()
            for head in sorted(imports, key=lambda head: (head.startswith("from"), head))
        ],
        runtime="\n\n\n".join(bodies.values()),
    )
    (folder / MODULE).write_text(text + "\n", encoding="utf-8")
    return [folder / MODULE, folder / WEIGHTS]


def _embed(module: str, imports: dict[str, set[str]], bodies: dict[str, str]) -> None:
    """Add a runtime module's text to `bodies`, after that of the runtime modules it imports."""
    text = (_RUNTIME / f"{module}.py").read_text(encoding="utf-8")
    statements = [n for n in ast.parse(text).body if isinstance(n, ast.Import | ast.ImportFrom)]
    for statement in statements:
        if isinstance(statement, ast.Import):
            imports[ast.unparse(statement)] = set()
            continue
        package, _, name = str(statement.module).rpartition(".")
        if package != "evogrove.engine.forest.runtime":
            names = imports.setdefault(f"from {statement.module} import", set())
            names.update(map(ast.unparse, statement.names))
        elif name not in bodies:
            _embed(name, imports, bodies)
    bodies[module] = "\n".join(text.split("\n")[statements[-1].end_lineno :]).strip()
