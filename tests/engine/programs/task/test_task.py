import dataclasses

import pytest

from evogrove.engine.errors import UserError
from evogrove.engine.programs.task.definition import ProgramTask

TASK = """\
description: |
  Fit {{ n }} {{shape}}s in {{ timeout }} s. Keep $x$, {braces} and {{ other }}.
timeout: 5
parameters:
  n: {default: 26, min: 1, max: 100}
  shape: disc
best_known:
  - {n: 26, score: 2.5}
  - {n: 32, shape: disc, score: 3}
"""
INITIAL = "N = 1  # how many\nSHAPE = 'any'\nM = 2\ndef solve():\n    N = 3\n"


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "fitting"
    folder.mkdir()
    (folder / "task.yaml").write_text(TASK)
    (folder / "initial.py").write_text(INITIAL)
    (folder / "score.py").write_text("def score(program): return 0")
    return folder


def test_a_task_is_read_with_its_defaults(folder):
    task = ProgramTask.read(folder)
    assert (task.name, task.minimise, task.timeout, task.memory_mb) == ("fitting", False, 5, 2048)
    assert task.description == "Fit 26 discs in 5 s. Keep $x$, {braces} and {{ other }}."
    assert task.best_known == 2.5
    assert task.options_of(task.folder) == (
        "timeout",
        "scorer_timeout",
        "memory",
        "repeats",
        "environment",
        "n",
        "shape",
    )


def test_options_reach_the_description_the_program_and_the_record(folder):
    task = ProgramTask.read(folder, {"n": 32, "timeout": 1.5, "memory": 512})
    assert task.description.startswith("Fit 32 discs in 1.5 s.")
    assert task.initial == "N = 32  # how many\nSHAPE = 'disc'\nM = 2\ndef solve():\n    N = 3\n"
    assert (task.parameters, task.memory_mb) == ({"n": 32, "shape": "disc"}, 512)
    assert task.best_known == 3
    assert ProgramTask.read(folder, {"n": 32, "shape": "ring"}).best_known is None


def test_a_bare_record_holds_for_the_default_parameters_only(folder):
    (folder / "task.yaml").write_text("description: x\nparameters: {n: 3}\nbest_known: 7")
    assert ProgramTask.read(folder, {"timeout": 2, "n": 3}).best_known == 7
    assert ProgramTask.read(folder, {"n": 4}).best_known is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 3}, "Unknown option 'size'.*timeout.*n, shape"),
        ({"n": 0}, "from 1 to 100, not 0"),
        ({"n": 2.5}, "n: .*integer.*2.5"),
        ({"n": True}, "n: .*integer.*True"),
        ({"timeout": -1}, "timeout: .*greater than 0"),
        ({"memory": "lots"}, "memory: .*'lots'"),
    ],
)
def test_a_bad_option_is_named(folder, options, message):
    with pytest.raises(UserError, match=message):
        ProgramTask.read(folder, options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "at least `description`"),
        ("timeout: 5", "description is missing"),
        ("description: x\ntimeot: 5", "timeot is not a known key.*timeout"),
        ("description: x\ntimeout: .inf", "finite"),
        ("description: [x", "line 1"),
        ("description: x\ntimeout: 1\ntimeout: 2", "already on line 2"),
        ("description: &a x\nname: *a", "alias"),
        ("description: x\nparameters: {seed: 1}", "'seed' must be"),
        ("description: x\nbest_known: [{n: 1, score: 2}]", "declared parameters"),
        ("description: x\nbuild: cc program.c", "`build` needs `run`"),
        ("description: x\ninitial: ../outside.py", "must name a file in the task's folder"),
        ("description: x\ninitial: other.py", "has no other.py"),
        ("description: x\ninstances: [1]\nstages: [{instances: [2]}]", "not both"),
        ("description: x\nstages: [{instances: [2], threshold: 1}]", "last stage"),
        ("description: x\nstages: [{instances: [2], treshold: 1}]", "are instances, threshold"),
        ("description: " + "[" * 2000, "nested"),
        ("description: " + "x" * 1_000_000, "limit is 1,000,000"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_task_file_is_explained(folder, text, message):
    (folder / "task.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        ProgramTask.read(folder)


def test_files_as_windows_saves_them_read_the_same(folder):
    clean = ProgramTask.read(folder)
    for name, text in (("task.yaml", TASK), ("initial.py", INITIAL)):
        (folder / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert ProgramTask.read(folder) == clean
    (folder / "task.yaml").write_text(TASK, encoding="utf-16")
    with pytest.raises(UserError, match="Save it as UTF-8"):
        ProgramTask.read(folder)


def test_a_parameter_with_an_exponent_is_a_number(folder):
    (folder / "task.yaml").write_text("description: x\nparameters: {gap: 1e-3}")
    assert ProgramTask.read(folder).parameters == {"gap": 0.001}
    assert ProgramTask.read(folder, {"gap": "1e-6"}).parameters == {"gap": 1e-6}


def test_a_missing_file_is_named(folder):
    (folder / "score.py").unlink()
    with pytest.raises(UserError, match=r"no score\.py"):
        ProgramTask.read(folder)


def test_a_key_that_is_left_empty_keeps_its_default(folder):
    (folder / "task.yaml").write_text("description: x\nparameters:\n  # n: 3\ntimeout:\n")
    assert ProgramTask.read(folder).timeout == 30


def test_a_file_that_an_editor_misnamed_is_pointed_out(folder):
    (folder / "task.yaml").rename(folder / "task.yaml.txt")
    with pytest.raises(UserError, match=r"Rename task\.yaml\.txt"):
        ProgramTask.read(folder)


def test_a_copy_can_start_from_another_program(folder, tmp_path):
    copy = ProgramTask.read(folder, {"n": 32}).copy_to(tmp_path / "copy", "N = 26\nM = 5\n")
    assert copy.initial == copy.copy_to(tmp_path / "again").initial == "N = 32\nM = 5\n"


def test_a_copy_keeps_the_name_the_options_and_the_data(folder):
    (folder / "public").mkdir()
    (folder / "public/data.txt").write_text("data")
    (folder / ".env").write_text("KEY=made-up")
    task = ProgramTask.read(folder, {"n": 32, "timeout": 9})

    copy = task.copy_to(folder / "workspace/run/task")

    assert copy == ProgramTask.read(copy.folder)
    assert dataclasses.replace(copy, folder=task.folder, declared=task.declared) == task
    names = {str(path.relative_to(copy.folder)) for path in copy.folder.rglob("*")}
    assert names == {"task.yaml", "initial.py", "score.py", "public", "public/data.txt"}


@pytest.mark.parametrize("name", ["initial.py", "public", "data.txt"])
def test_a_link_cannot_bring_in_an_outside_file(folder, tmp_path, name):
    (tmp_path / "private.txt").write_text("private")
    (folder / name).unlink(missing_ok=True)
    (folder / name).symlink_to(tmp_path if name == "public" else tmp_path / "private.txt")
    with pytest.raises(UserError, match="symbolic link"):
        ProgramTask.read(folder).copy_to(tmp_path / "copy")
