"""Runs a peer's evaluator in a confined process, together with the candidate that it loads.

Each method answers {"metrics": ..., "notes": ...}, or the fields of a failed evaluation.
"""

import json
import os
import runpy
import shutil
import sys
from collections.abc import Callable, Mapping
from importlib.util import decode_source
from pathlib import Path
from typing import Any

from evogrove.engine.programs.evaluation import loading, seeding
from evogrove.engine.programs.evaluation.candidate import explain
from evogrove.engine.programs.evaluation.fields import as_metrics, as_number, as_text
from evogrove.engine.programs.evaluation.refusals import RefusalLog

_STANDINS = Path(__file__).resolve().with_name("standins")
_STAGES = ("evaluate", "evaluate_stage1", "evaluate_stage2", "evaluate_stage3")


class PeerHost:
    def __init__(self, report: Callable[[Any], None]) -> None:
        self._program = self._evaluator = Path()
        self._names: dict[str, Any] = {}
        self._refusals = RefusalLog(str(Path.cwd()))

    def prepare(
        self, folder: str, evaluator: str, source: str, suffix: str, seed: int, path: str
    ) -> dict[str, Any]:
        """Lay the task out in the scratch folder, since evaluators write beside themselves."""
        home = Path.cwd() / "task"
        home.mkdir()
        for entry in Path(folder).iterdir():
            if entry.suffix == ".py":
                shutil.copyfile(entry, home / entry.name)
            else:
                (home / entry.name).symlink_to(entry)
        # Evaluators import the candidate by its file's name, so no other module may have it.
        self._program, self._evaluator = Path.cwd() / f"candidate_program{suffix}", home / evaluator
        self._program.write_text(source, encoding="utf-8")
        os.chdir(home)
        sys.path[:0] = [str(home), str(_STANDINS)]
        os.environ.update(PATH=path, PYTHONPATH=str(_STANDINS), MPLBACKEND="Agg")
        # The sandbox refuses to set a file's mode and times, which would end shutil.copy.
        shutil.copymode = shutil.copystat = lambda *paths, **options: None
        seeding.seed_everything(seed, str(home.parent))
        self._refusals.watch()
        try:
            if suffix == ".py":
                compile(source, str(self._program), "exec", dont_inherit=True)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            return explain(error, str(self._program)) | {"failure": "syntax"}
        return {}

    def load(self) -> dict[str, Any]:
        """Import an OpenEvolve evaluator, and answer with its stage functions as `metrics`."""
        try:
            source = decode_source(self._evaluator.read_bytes())
            code = compile(source, self._evaluator.name, "exec", dont_inherit=True)
            self._names = vars(loading.run_module(code, source, self._evaluator.parent))
        except BaseException as error:  # noqa: BLE001 - the evaluator's own
            return self._evaluator_fault(error)
        return {"metrics": {name: True for name in _STAGES if name in self._names}}

    def stage(self, name: str) -> dict[str, Any]:
        try:
            result = self._names[name](str(self._program))
        except BaseException as error:  # noqa: BLE001 - the evaluator's or the candidate's
            return self._failure_of(error)
        given = getattr(result, "metrics", result)
        if not isinstance(given, Mapping):
            cause = f"{name}() must return a dict of metrics, not a {type(given).__name__}."
            return {"failure": "scorer", "cause": cause}
        # OpenEvolve tells flags from numbers, and counts only Python's own numbers.
        metrics = {str(k): v for k, v in given.items() if isinstance(v, int | float)}
        if (score := as_number(given.get("combined_score"))) is not None:
            metrics["combined_score"] = score
        notes = {key: text for key, text in given.items() if isinstance(text, str)}
        notes |= getattr(result, "artifacts", {})
        # OpenEvolve's own mark of a failure is `error: 0.0`.
        failed = isinstance(given.get("error"), int | float) or bool(notes.get("error"))
        return {"metrics": metrics, "notes": _lines(notes), "error": failed}

    def script(self) -> dict[str, Any]:
        """Run a ShinkaEvolve evaluator. What it marks `private` never leaves this process."""
        results = self._program.with_name("results")
        results.mkdir()
        arguments = ["--program_path", str(self._program), "--results_dir", str(results)]
        sys.argv = [str(self._evaluator), *arguments]
        stopped: dict[str, Any] = {}
        try:
            runpy.run_path(sys.argv[0], run_name="__main__")
        except SystemExit:
            pass
        except BaseException as error:  # noqa: BLE001 - the evaluator's or the candidate's
            stopped = self._failure_of(error)
        verdict, given = (_json(results / name) for name in ("correct.json", "metrics.json"))
        if not verdict:
            cause = f"{self._evaluator.name} ended without writing correct.json."
            return stopped or {"failure": "invalid", "cause": cause}
        public, feedback = given.get("public"), given.get("text_feedback") or ""
        public = public if isinstance(public, dict) else {}
        notes = as_text("\n".join(map(str, feedback)) if isinstance(feedback, list) else feedback)
        if not verdict.get("correct"):
            cause = as_text(verdict.get("error") or "The evaluator marked the program incorrect.")
            return {"failure": "invalid", "cause": cause, "feedback": notes}
        metrics = as_metrics({"combined_score": given.get("combined_score")})
        if not metrics:
            return {"failure": "invalid", "cause": "metrics.json has no finite combined_score."}
        texts = _lines({key: text for key, text in public.items() if isinstance(text, str)})
        return {"metrics": as_metrics(public) | metrics, "notes": f"{notes}\n{texts}".strip()}

    def refused(self) -> dict[str, Any]:
        """Answer, as `notes`, with what the sandbox has refused the evaluator or the program."""
        return {"notes": self._refusals.take()}

    def _failure_of(self, error: BaseException) -> dict[str, Any]:
        failure = explain(error, str(self._program))
        return failure if failure["line"] else self._evaluator_fault(error)

    def _evaluator_fault(self, error: BaseException) -> dict[str, Any]:
        name = self._evaluator.name
        line = explain(error, name)["line"] or explain(error, str(self._evaluator))["line"]
        where = f" at line {line} of {name}" if line else ""
        cause = f"The evaluator failed{where}: {explain(error, name)['cause']}"
        if isinstance(error, ModuleNotFoundError):
            cause += ". Install it in a virtual environment, and name that as `environment`"
        return {"failure": "scorer", "cause": f"{cause}."}


def _lines(notes: Mapping[Any, Any]) -> str:
    return as_text("\n".join(f"{k}: {v}" for k, v in notes.items() if not isinstance(v, bytes)))


def _json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return content if isinstance(content, dict) else {}
