"""A model runs a fitted configuration on raw rows."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from evogrove.engine.forest.runtime.encoding import encode
from evogrove.engine.forest.runtime.fit_apply import (
    Fit,
    Learned,
    input_rows,
    input_tensor,
    linked_prediction,
    scaled,
)
from evogrove.engine.forest.runtime.interpreter import Compiled, Interpreter

Lambdas = dict[str, Compiled]
Arrays = dict[str, dict[str, np.ndarray]]


def read_weights(path: Path) -> tuple[dict[str, Any], Arrays]:
    """Return the schema that encodes raw rows, and all the learned arrays by group."""
    with np.load(path, allow_pickle=False) as stored:
        about = json.loads(stored["about"].tobytes())
        groups = about["states"].items()
        return about["schema"], {g: {n: stored[k] for n, k in keys.items()} for g, keys in groups}


class Model:
    """A model holds a graph's lambdas and the weights that were fitted for them."""

    def __init__(
        self,
        nodes: Lambdas,
        inline: Lambdas,
        outputs: Lambdas,
        schema: dict[str, Any],
        arrays: Arrays,
    ) -> None:
        self.nodes, self.inline, self.outputs = nodes, inline, outputs
        self.schema = schema
        self.classes = np.array(schema["classes"])
        self.states: dict[str, Learned] = {
            group: {name: torch.tensor(array) for name, array in state.items()}
            for group, state in arrays.items()
        }
        self._tapes: dict[str, list[Learned]] = {}
        for group, state in self.states.items():
            if group.startswith("fit "):
                self._tapes.setdefault(group.split()[1], []).append(state)

    def predict(self, rows: Any) -> np.ndarray:
        """Return each row's predicted label or number."""
        return self.answer(rows)[0]

    def answer(self, rows: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return predictions and probabilities in one pass. For numbers the latter are empty."""
        predicted, link = self.linked(encode(self.schema, rows)), self.states["link"]
        if not len(self.classes):
            return predicted[:, 0].numpy(), np.empty((len(predicted), 0))
        labels = self.classes[(predicted + link["lean"]).argmax(1).numpy()]
        return labels, predicted.softmax(1).numpy()

    def linked(self, inputs: dict[str, np.ndarray]) -> Tensor:
        """Return calibrated logits (rows, classes) or numbers (rows, 1) for encoded rows."""
        readout = self.states["readout"]
        scores = self._in_blocks(
            inputs, lambda z: z @ readout["coefficients"] + readout["intercept"]
        )
        return linked_prediction(scores, self.states["link"])

    def predict_proba(self, rows: Any) -> np.ndarray:
        """Return calibrated probabilities (rows, classes), in the order of `classes`."""
        if not len(self.classes):
            raise ValueError("This model predicts a number, so it has no probabilities.")
        return self.answer(rows)[1]

    def transform(self, rows: Any) -> np.ndarray:
        """Return the standardised features (rows, columns) that the readout takes."""
        return self._in_blocks(encode(self.schema, rows), lambda features: features).numpy()

    def _in_blocks(
        self, arrays: dict[str, np.ndarray], reduce: Callable[[Tensor], Tensor]
    ) -> Tensor:
        inputs = {name: input_tensor(x) for name, x in arrays.items()}
        count = len(next(iter(inputs.values())))
        width = len(self.states["readout"]["coefficients"])
        widest = max(width // 8, *(values[:1].numel() for values in inputs.values()), 16)
        results = [reduce(torch.zeros(0, width, dtype=torch.float64))]
        for block in torch.arange(count).split(max(2, 2**19 // widest)) if count else ():
            # A lone row goes in twice, so that a lambda's .squeeze() keeps its meaning.
            taken = block.repeat(2) if len(block) == 1 else block
            features = self._features({name: input_rows(x, taken) for name, x in inputs.items()})
            results.append(reduce(features[: len(block)]))
        return torch.cat(results)

    def _features(self, inputs: dict[str, Tensor]) -> Tensor:
        values: dict[str, Any] = {"input": inputs, "globals": self.states["globals"]}

        def evaluate(name: str, function: Compiled) -> Tensor:
            fit = Fit(self._tapes.get(name, ()))
            return Interpreter(fit, self.inline, values.__getitem__).call(function)

        for name, function in self.nodes.items():
            values[name] = evaluate(name, function)
        columns = []
        for name, function in self.outputs.items():
            value = evaluate(f"@{name}", function)
            columns.append(scaled(value.reshape(len(value), -1).float(), self.states[f"@{name}"]))
        return torch.cat(columns, 1).float().double()
