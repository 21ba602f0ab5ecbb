import pytest

from evogrove.engine.concepts import SelectionSettings
from evogrove.engine.errors import UserError
from evogrove.engine.programs.settings import ProgramSettings
from evogrove.engine.text.options import check_options, read_options


def check(text):
    return check_options(read_options(text), [SelectionSettings, ProgramSettings], ["n"])


def test_every_setting_is_given_with_its_default():
    defaults = SelectionSettings().model_dump(mode="json") | ProgramSettings().model_dump()
    assert check("") == defaults
    assert check("policy: greedy\ncontext: 2\nn: 5") == defaults | {
        "policy": "greedy",
        "context": 2,
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("polcy: greedy", "Unknown option 'polcy'. Did you mean policy.*context, .* n, "),
        ("policy:greedy", "a space after each colon"),
        ("policy: best", "policy cannot be 'best'.*'greedy'"),
        ("context: 99", "context cannot be 99.*less than or equal to 8"),
    ],
)
def test_a_mistake_says_what_is_allowed(text, message):
    with pytest.raises(UserError, match=message):
        check(text)
