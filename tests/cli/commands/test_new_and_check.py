import json
import shutil

import pytest
from click.testing import CliRunner

from evogrove.cli.main import main


@pytest.fixture
def evogrove(tmp_path):
    runner = CliRunner(env={"EVOGROVE_WORKSPACE": str(tmp_path / "workspace")})
    return lambda *words: runner.invoke(main, list(map(str, words)), catch_exceptions=False)


@pytest.mark.parametrize("language", ["python", "c"])
def test_a_new_task_works_as_windows_saves_it(evogrove, tmp_path, language):
    if language == "c" and not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    assert evogrove("new", tmp_path / "my task", "--language", language).exit_code == 0
    for file in (tmp_path / "my task").iterdir():
        file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    checked = evogrove("check", tmp_path / "my task", "--options", "n: 4", "--json")
    assert (checked.exit_code, json.loads(checked.stdout)["score"]) == (0, 7)


def test_new_overwrites_nothing(evogrove, tmp_path):
    (tmp_path / "score.py").write_text("mine")
    assert "already has score.py" in evogrove("new", tmp_path).stderr
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("score.py", "mine")]


def test_a_failure_is_explained_with_its_line(evogrove, tmp_path):
    (tmp_path / "mine.py").write_text("def solve():\n    print('so far')\n    return missing\n")
    checked = evogrove("check", "circle-packing", tmp_path / "mine.py")
    assert checked.exit_code == 1
    for part in ("NameError", "At line 3: return missing", "so far"):
        assert part in checked.stdout


def test_a_mistake_is_one_line(evogrove, tmp_path):
    for words, message in [
        (["circle-pack"], "circle-packing"),
        ([tmp_path], "no task.yaml"),
        (["circle-packing", tmp_path / "absent.py"], "cannot be read"),
    ]:
        [line] = evogrove("check", *words).stderr.splitlines()
        assert message in line
