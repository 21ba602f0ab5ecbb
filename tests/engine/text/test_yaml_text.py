import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evogrove.engine.errors import UserError
from evogrove.engine.text.yaml_text import MAX_CHARACTERS, load_yaml


def test_text_saved_on_windows_reads_as_clean_text():
    assert load_yaml("\ufeffn: 3  \r\ndrop: [id]\r\n", "options") == {"n": 3, "drop": ["id"]}
    assert load_yaml("", "options") is None


def test_text_pasted_from_a_chat_reads_as_clean_text():
    pasted = "```yaml\nrate:\xa01e-3\ndrop:\n\xa0\xa0-\xa0a\xa0b\n```\n"
    assert load_yaml(pasted, "options") == {"rate": 0.001, "drop": ["a\xa0b"]}


@pytest.mark.parametrize(
    "text",
    [
        "    ```yaml\n    n: 3\n\t\n    drop: [id]\n    ```\n",
        "```\r\nn: 3\r\ndrop: [id]```",
        "\tn: 3\n\tdrop: [id]",
    ],
)
def test_a_fence_and_a_margin_are_ignored(text: str) -> None:
    assert load_yaml(text, "options") == {"n": 3, "drop": ["id"]}


def test_json_escapes_of_one_character_are_joined():
    assert load_yaml(json.dumps({"target": "🌲"}), "options") == {"target": "🌲"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: &x [1, 2]\nb: [*x, *x]", r"line 2.*alias \*x"),
        ("add:\n  output: [a]\n  output: [b]", "line 3.*'output' is already on line 2"),
        ("a: 1\nb: c: d", "line 2.*mapping values are not allowed"),
        ("a: 2024-13-45", "line 1.*not a valid timestamp"),
        ("a: 1\nb: \x00", "line 2.*U\\+0000"),
        ("a: !!python/object/apply:os.getcwd []", "could not determine a constructor"),
        ("a: 0x" + "f" * 5000, "line 1.*not a valid int"),
        ('a: "\\ud800"', "line 1.*not a valid str"),
        ('a: "\\Uffffffff"', "line 1.*names no character"),
        ("[" * 5000, "nested more than"),
        ("a" * (MAX_CHARACTERS + 1), "over the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals_name_the_line_and_the_cause(text, message):
    with pytest.raises(UserError, match=message):
        load_yaml(text, "options")


PIECES = ["a", "1", ": ", "\n", " ", "- ", "[", "]", "{", "}", "&a", "*a", "? ", "<<", '"', "="]
TAGS = ["!!bool ", "!!int ", "!!float ", "!!timestamp ", "!!set ", "!!map ", "!!binary "]


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.lists(st.sampled_from(PIECES + TAGS), max_size=12).map("".join))
def test_any_text_gives_a_value_or_a_user_error(text):
    with contextlib.suppress(UserError):
        load_yaml(text, "options")
