"""The README and the manual are true: their examples run, and what they name exists.

The examples of estimators.md, report.md and the task in tasks.md run with their parts' tests.
"""

import ast
import itertools
import json
import re
import runpy
import shlex
import sys
from pathlib import Path

import anyio
import click
import numpy as np
import pytest
import yaml
from click.testing import CliRunner

from evogrove.cli.main import main
from evogrove.client.session import connect

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
FENCED = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
RUN_ID = re.compile(r"\b[a-z-]+-[0-9a-f]{6}\b")
NUMBER = r"-?\d+(?:\.\d+)?"

provider = runpy.run_path(str(ROOT / "tests/client/conftest.py"))["provider"]
every_page = pytest.mark.parametrize("page", PAGES)


def read(page):
    return PAGES[page].read_text(encoding="utf-8")


def blocks(page, *languages):
    return [text for _, language, text in FENCED.findall(read(page)) if language in languages]


def prose(page):
    return FENCED.sub("", read(page))


def spans(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]


def shell_lines(page):
    lines = "".join(blocks(page, "", "sh")).replace("\\\n", "").splitlines()
    return lines + re.findall(r"^\$ (.*)", "".join(blocks(page, "console")), re.MULTILINE)


def commands(page, program):
    """The arguments of each call of `program` in the page's shell blocks."""
    for line in shell_lines(page):
        if found := re.search(rf"(?:^|\s){program} ([^>]*)", line.split(" #")[0]):
            yield shlex.split(found[1])


def check_shown(shown, printed):
    """The lines shown were printed, in order. `...` stands for any text.

    A figure given to four decimals or more is a score, and must be close. Others, such as times,
    may differ.
    """
    lines = iter(RUN_ID.sub("RUN", printed).splitlines())
    for wanted in RUN_ID.sub("RUN", shown).splitlines():
        if wanted in ("", "..."):
            continue
        parts = re.split(f"({NUMBER})", wanted)
        pattern = f"({NUMBER})".join(re.escape(p).replace(r"\.\.\.", ".*") for p in parts[::2])
        found = next(filter(None, (re.fullmatch(pattern, line) for line in lines)), None)
        assert found, f"{wanted}\nis not in\n{printed}"
        for figure, actual in zip(parts[1::2], found.groups(), strict=True):
            if len(figure.partition(".")[2]) >= 4:
                assert float(actual) == pytest.approx(float(figure), rel=0.05), found[0]


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A newcomer's empty home folder, which is also the current one."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("EVOGROVE_WORKSPACE", str(tmp_path / "workspace"))
    for name in ("XDG_CONFIG_HOME", "WSL_DISTRO_NAME"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


@pytest.fixture
def evogrove(home, provider, monkeypatch):
    """Runs the command. Any model is a script on loopback, whose packings grow a little."""
    radii = (0.04 + step / 100_000 for step in itertools.count())
    provider.answer = lambda request: provider.program(
        "[(0.1 + i % 5 / 5, 0.1 + i // 5 / 5, 0.1) for i in range(25)] + "
        f"[(0.2, 0.2, {next(radii):.5f})]"
    )
    for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.setenv(name, "not-a-key")

    def evogrove(*words):
        model = ["--base-url", provider.url] if "--model" in words else []
        return CliRunner().invoke(main, [*words, *model], catch_exceptions=False)

    return evogrove


def write_files(page):
    for name, text in re.findall(r"`(\S+)`:\n\n```\w+\n(.*?)```", read(page), re.DOTALL):
        Path(name).write_text(text, encoding="utf-8")


def follow_commands(page, evogrove):
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks(page, "console")), re.M)
    assert steps
    run_id = ""
    for line, shown in steps:
        program, *words = shlex.split(RUN_ID.sub(run_id, line))
        if program == "python":
            runpy.run_path(*words)
            continue
        done = evogrove(*words)
        assert done.exit_code == shown.startswith("The program failed"), done.output
        check_shown(shown, done.output)
        run_id = run_id or next(iter(RUN_ID.findall(done.output)), "")


async def follow_chat(page):
    steps = re.findall(r"((?:^> .*\n)+)((?:(?!> ).*\n)*)", "".join(blocks(page, "text")), re.M)
    assert steps
    run_id = ""
    async with connect(allow=[Path.cwd()]) as session:
        for lines, shown in steps:
            call = ast.parse(re.sub(r"(?m)^> ", "", RUN_ID.sub(run_id, lines)), mode="eval").body
            arguments = {each.arg: ast.literal_eval(each.value) for each in call.keywords}
            answer = await getattr(session, call.func.id)(**arguments)
            check_shown(shown, answer.text)
            run_id = run_id or answer.facts.run_id


def test_the_readmes_commands_run(home, evogrove):
    x = np.random.default_rng(0).standard_normal((200, 2))
    np.savetxt("data.csv", np.c_[x, x.prod(1)], delimiter=",", header="a,b,y", comments="")
    (home / "data").mkdir()
    for words in commands("README.md", "evogrove"):
        done = evogrove(*words, *(["--steps", "1"] if words[0] == "run" else []))
        assert done.exit_code == 0, done.output
    runs = json.loads(evogrove("runs", "--json").stdout)
    assert {(run["kind"], run["finished"]) for run in runs} == {("forest", True), ("program", True)}
    assert list(home.glob("data-*.html")) and list(home.rglob("claude_desktop_config.json"))


def test_the_program_walk_through(evogrove):
    write_files("program-run.md")
    follow_commands("program-run.md", evogrove)
    anyio.run(follow_chat, "program-run.md")


def test_the_forest_walk_through_and_its_model(evogrove, monkeypatch, capfd):
    write_files("forest-run.md")
    follow_commands("forest-run.md", evogrove)
    anyio.run(follow_chat, "forest-run.md")
    monkeypatch.syspath_prepend(Path("mixes-model").resolve())
    [example] = blocks("results.md", "python")
    exec(example, {})
    del sys.modules["model"]
    assert float(capfd.readouterr().out.splitlines()[0]) == pytest.approx(29.6, rel=0.05)


def test_the_graph_and_the_mutation_apply(home):
    from evogrove.engine.forest.graph.mutation import parse_mutation
    from evogrove.engine.forest.in_process import InProcessSearch
    from evogrove.engine.forest.settings import ForestSettings
    from evogrove.tasks.data.loading import dataset_from_memory

    write_files("forest-run.md")
    runpy.run_path("mixes.py")
    mixes = pytest.importorskip("pandas").read_csv("mixes.csv")
    strength = mixes.pop("strength")
    graph, mutation = blocks("graphs.md", "yaml")
    data = dataset_from_memory(mixes, strength, classify=False)
    search = InProcessSearch(data, ForestSettings(device="cpu"), 0, graph)
    assert not search.notes
    assert len(search.state.graph.by_id) == graph.count('- "lambda')
    verdict = search.step(parse_mutation(mutation))
    assert verdict.status != "failed"
    assert verdict.fates and all(fate.outcome != "failed" for fate in verdict.fates)


def test_the_scripting_example_runs(home, capfd):
    [example] = blocks("scripting.md", "python")
    exec(example, {})
    assert capfd.readouterr().out == "scored 2.54\n"


def test_the_ported_evaluator_scores(evogrove):
    [scorer] = blocks("moving-over.md", "python")
    files = {
        "task.yaml": "description: Pack circles.",
        "score.py": scorer,
        "evaluator.py": "def validate_packing(centers, radii):\n    return radii.max() <= 0.5\n",
        "initial_program.py": "import numpy as np\n\n"
        "def run_packing():\n    return np.full((1, 2), 0.5), np.array([0.25]), 99\n",
    }
    Path("ported").mkdir()
    for name, text in files.items():
        Path("ported", name).write_text(text)
    assert json.loads(evogrove("check", "ported", "--json").stdout)["score"] == 0.25


def test_the_settings_of_tasks_are_valid():
    from evogrove.engine.programs.task.taskfile import TaskFile

    for example in blocks("tasks.md", "yaml"):
        settings = yaml.safe_load(example)
        task = TaskFile.model_validate({"description": "Any."} | settings)
        assert task.model_fields_set >= set(settings)


@every_page
def test_commands_and_their_options_exist(page, monkeypatch):
    monkeypatch.setattr(click.Path, "convert", lambda self, value, *_: Path(value))
    group = click.Context(main)
    for name, *words in commands(page, "evogrove"):
        main.get_command(group, name).make_context(name, words, parent=group)
    # In a sentence a command may lack its arguments.
    for _, name, *words in (span.split() for span in spans(page) if span.startswith("evogrove ")):
        command, words = (
            (main, [name]) if name[0] == "-" else (main.get_command(group, name), words)
        )
        assert command, name
        known = {flag for p in command.get_params(group) for flag in (*p.opts, *p.secondary_opts)}
        assert {word for word in words if word.startswith("--")} <= known


@every_page
def test_make_targets_and_files_exist(page):
    rules = "".join(path.read_text() for path in [ROOT / "Makefile", *ROOT.glob("make/*.mk")])
    lines = [*shell_lines(page), *spans(page)]
    for words in (line.split("#")[0].split() for line in lines if line.startswith("make ")):
        for word in words[1:]:
            variable, is_set, _ = word.partition("=")
            assert f"$({variable})" in rules if is_set else f"\n{word}:" in rules, word
    folders = "benchmarks|cli|client|engine|estimators|make|report|server|tasks|tests"
    for path in re.findall(rf"(?<![\w/.-])(?:{folders})/[\w./]+(?![\w./-])", "\n".join(lines)):
        assert (ROOT / path).exists(), path


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@every_page
def test_links_resolve(page):
    text = re.sub(r"`[^`]+`", "code", prose(page))
    for link in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', text):
        name, _, anchor = link.partition("#")
        target = PAGES[page].parent / name if name else PAGES[page]
        assert target.exists(), link
        assert not anchor or anchor in anchors(target.name), link


def test_the_readme_lists_every_page():
    assert set(re.findall(r"\(docs/([\w-]+\.md)", read("README.md"))) == set(PAGES) - {"README.md"}
