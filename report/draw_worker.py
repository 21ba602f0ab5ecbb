"""This service runs a task's draw.py in a confined process, which only pixels leave."""

import inspect
import json
import os
import sys
from collections.abc import Callable
from importlib.util import decode_source
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib import pyplot

from evogrove.engine.programs.evaluation import loading
from evogrove.report.palette import Theme, matplotlib_style

FILENAME = "draw.py"
_INCHES = 5


class DrawWorker:
    def __init__(self, report: Callable[[Any], None]) -> None:
        matplotlib.use("agg")

    def paint(
        self, folder: str, construction: str, parameters: dict[str, Any], theme: Theme, side: int
    ) -> bytes | str:
        """Return `side` rows of `side` RGB pixels, or a message that says what went wrong."""
        os.chdir(folder)
        sys.path.insert(0, folder)
        matplotlib.rcParams.update(matplotlib_style(theme))  # type: ignore[arg-type]
        figure, axes = pyplot.subplots(
            figsize=(_INCHES, _INCHES), dpi=side / _INCHES, layout="constrained"
        )
        try:
            source = decode_source(Path(FILENAME).read_bytes())
            code = compile(source, FILENAME, "exec", dont_inherit=True)
            draw = loading.run_module(code, source, Path(folder)).draw
            wanted = inspect.signature(draw).parameters
            given = {name: value for name, value in parameters.items() if name in wanted}
            draw(json.loads(construction), axes, **given)
            figure.set(dpi=side / _INCHES, figwidth=_INCHES, figheight=_INCHES)
            figure.canvas.draw()
        except (Exception, SystemExit) as error:  # noqa: BLE001 - reported as draw.py's
            text, line = loading.describe(error, FILENAME)
            return f"{text} (line {line})" if line else text
        return np.asarray(figure.canvas.buffer_rgba())[..., :3].tobytes()  # type: ignore[attr-defined]
