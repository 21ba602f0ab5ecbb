from evogrove.engine.programs.task.definition import ProgramTask
from evogrove.tasks.folders import builtin_tasks


def test_the_builtin_tasks_are_complete_folders():
    tasks = builtin_tasks()
    assert list(tasks) == [
        "arithmetic-kakeya",
        "bin-packing",
        "circle-packing",
        "heilbronn-triangle",
        "speed-up",
        "squares-in-square",
    ]
    for name, folder in tasks.items():
        task = ProgramTask.read(folder)
        assert task.name == name
        assert "Define `" in task.description and "30 s" in task.description
        assert "{{" not in task.description
