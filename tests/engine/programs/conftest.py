import pytest

from evogrove.engine.programs.evaluator import ProgramEvaluator
from evogrove.engine.programs.task.definition import ProgramTask
from evogrove.engine.sandbox import Sandbox


@pytest.fixture(scope="module")
async def evaluator():
    async with Sandbox() as sandbox:
        evaluator = ProgramEvaluator(sandbox, slots=2)
        yield evaluator
        await evaluator.aclose()


@pytest.fixture
def task_of(tmp_path):
    """`task_of({name: text})` writes a folder, and gives the copy of it that a run would keep."""

    def make(files, **options):
        for name, text in files.items():
            (tmp_path / "task" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "task" / name).write_text(text)
        return ProgramTask.read(tmp_path / "task", options).copy_to(tmp_path / "copy")

    return make
