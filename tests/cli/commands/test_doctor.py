import pytest
from click.testing import CliRunner

from evogrove.cli.main import main


@pytest.fixture
def doctor(monkeypatch):
    for name in ("ANTHROPIC", "OPENAI", "GOOGLE", "GEMINI"):
        monkeypatch.delenv(f"{name}_API_KEY", raising=False)

    def run(workspace, **environment):
        result = CliRunner().invoke(main, ["doctor", f"--workspace={workspace}"], env=environment)
        lines = [line for line in result.stdout.splitlines() if not line.startswith(" ")]
        return result, {line[:13].strip(): line[13:].split()[0] for line in lines}

    return run


def test_a_healthy_machine_passes_and_no_key_is_shown(doctor, tmp_path):
    result, states = doctor(tmp_path / "new", OPENAI_API_KEY="sk-secret")
    assert result.exit_code == 0
    assert list(states) == ["Confinement", "Device", "Workspace", "Model keys"]
    assert states["Confinement"] == states["Model keys"] == "ok"
    assert "OPENAI_API_KEY" in result.output and "sk-secret" not in result.output
    assert not (tmp_path / "new").exists()


def test_each_fault_is_named_with_its_mend(doctor, tmp_path):
    for module in ("torch", "py_landlock"):
        (tmp_path / f"{module}.py").write_text(f"raise ImportError('{module} is broken')")
    (tmp_path / "evogrove.db").write_text("not a database, " * 99)
    result, states = doctor(tmp_path, PYTHONPATH=str(tmp_path))
    assert result.exit_code == 1
    assert list(states.values()) == ["FAULT", "FAULT", "FAULT", "note"]
    for words in ("py_landlock is broken", "--unconfined", "torch is broken", "pip install"):
        assert words in result.output
    assert "is damaged" in result.output and "ANTHROPIC_API_KEY" in result.output
