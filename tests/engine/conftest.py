import numpy as np
import pytest
import yaml


@pytest.fixture(scope="session")
def forest():
    """`forest(X, y, **settings)` is a search in this process; `.mutate(...)` takes a step.

    A 2-D `X` has the columns a, b, c and so on. A `y` of booleans or integers holds classes.
    """
    import pandas as pd
    import torch

    from evogrove.engine.forest.dataset.schema import Dataset
    from evogrove.engine.forest.graph.mutation import parse_mutation
    from evogrove.engine.forest.in_process import InProcessSearch
    from evogrove.engine.forest.settings import ForestSettings
    from evogrove.tasks.data.loading import dataset_from_memory

    # Tests run side by side, and threads that wait for a busy core are very slow.
    torch.set_num_threads(1)

    class Search(InProcessSearch):
        @property
        def validation(self):
            return self._service.validation

        def mutate(self, *outputs, remove=(), globals=None, **nodes):
            add = {name.replace("at_", "@"): texts for name, texts in nodes.items()}
            parts = {"add": add | ({"output": list(outputs)} if outputs else {})}
            parts |= {"remove": list(remove), "globals": globals or {}}
            return self.step(parse_mutation(yaml.safe_dump(parts, sort_keys=False)))

        def trial(self):
            (trial,) = self.validation.trials(self._service._stepper.plans(self.state)[:1])
            return trial

        def sources(self):
            """The outputs, most important first."""
            rows = sorted(self.state.diagnostics.features, key=lambda row: -row.importance)
            return [self.state.graph.by_id[row.id].source for row in rows]

    def start(X, y=None, graph="", seed=0, **settings):
        if not isinstance(X, Dataset):
            if isinstance(X, np.ndarray) and X.ndim == 2:
                X = pd.DataFrame(X, columns=list("abcdefghijklmnop"[: X.shape[1]]))
            X = dataset_from_memory(X, y, classify=y.dtype.kind != "f")
        return Search(X, ForestSettings(**{"device": "cpu"} | settings), seed, graph)

    return start


@pytest.fixture
def rng():
    return np.random.default_rng(0)
