"""Loads YAML that comes from people and agents, within limits and with readable errors."""

import re
import textwrap
from collections.abc import Hashable
from typing import Any

import yaml

from evogrove.engine.errors import UserError
from evogrove.engine.text.fences import fenced_body

MAX_CHARACTERS = 500_000
MAX_DEPTH = 32
MAX_VALUES = 50_000  # keys, scalars, lists and mappings together
MAX_DIGITS = 1000  # Python refuses to print a much longer integer

_LAYOUT = re.compile(r"""(?m)^[ \xa0]*(?:-[ \xa0]+)*(?:[\w@"'-]+:[ \xa0]+)?""")


class _Loader(yaml.SafeLoader):
    """This safe loader never gives a result that is much larger, or deeper, than its text."""

    _depth = 0
    _values = 0

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        event = self.peek_event()
        if isinstance(event, yaml.AliasEvent):
            raise yaml.MarkedYAMLError(
                problem=f"the alias *{event.anchor} is not allowed; write the value out in full, "
                "or quote it if it is text",
                problem_mark=event.start_mark,  # type: ignore[arg-type]
            )
        if self._depth >= MAX_DEPTH:
            raise yaml.MarkedYAMLError(
                problem=f"it is nested more than {MAX_DEPTH} deep; flatten it",
                problem_mark=event.start_mark,
            )
        if self._values >= MAX_VALUES:
            raise yaml.MarkedYAMLError(
                problem=f"it has more than {MAX_VALUES:,} values; send less at a time",
                problem_mark=event.start_mark,
            )
        self._values += 1
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node

    def scan_flow_scalar(self, style: str) -> yaml.ScalarToken:
        try:
            return super().scan_flow_scalar(style)
        except (ValueError, OverflowError) as error:
            raise yaml.MarkedYAMLError(
                problem="an escape names no character", problem_mark=self.get_mark()
            ) from error

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            if isinstance(node, yaml.ScalarNode):
                # JSON writes some characters as two escapes. One without the other is an error.
                node.value = node.value.encode("utf-16", "surrogatepass").decode("utf-16")
                if node.tag.endswith(":int") and len(node.value) > MAX_DIGITS:
                    raise OverflowError
            return super().construct_object(node, deep)
        # PyYAML lets these out for values such as 2024-13-45, `!!bool x` and `!!timestamp x`.
        except (ValueError, LookupError, AttributeError, OverflowError) as error:
            raise yaml.MarkedYAMLError(
                problem=f"{str(node.value)[:40]!r} is not a valid {node.tag.rpartition(':')[2]}; "
                "quote it if it is text",
                problem_mark=node.start_mark,
            ) from error

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        mapping = super().construct_mapping(node, deep)
        lines: dict[Hashable, int] = {}
        for key_node, _ in node.value:
            key = self.construct_object(key_node)
            if key in lines:
                raise yaml.MarkedYAMLError(
                    problem=f"the key {key!r} is already on line {lines[key]}; "
                    "put both values under one key",
                    problem_mark=key_node.start_mark,
                )
            lines[key] = key_node.start_mark.line + 1
        return mapping


# YAML 1.2 reads 1e-3 as a number, as people mean it, where PyYAML's 1.1 reads text.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+(\.\d*)?[eE][-+]?\d+$"), list("-+0123456789")
)


def _as_typed(text: str) -> str:
    """Remove what pasting adds: a code fence, a margin, and no-break spaces in the layout."""
    text = text.removeprefix("\ufeff")
    if (body := fenced_body(text)) is not None:
        text = f"\n{body}"  # the fence still counts as a line in error messages
    return textwrap.dedent(_LAYOUT.sub(lambda found: found[0].replace("\xa0", " "), text))


def check_length(text: str, what: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise UserError(
            f"Cannot read {what}: {len(text):,} characters is over the limit of "
            f"{MAX_CHARACTERS:,}. Send less at a time."
        )


def load_yaml(text: str, what: str) -> Any:
    """Parse one YAML document; empty text gives None. `what` names it in errors ("options")."""
    check_length(text, what)
    text = _as_typed(text)
    try:
        return yaml.load(text, _Loader)
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        problem = f"remove the control character U+{error.character:04X}"
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = ", ".join(part for part in (error.context, error.problem) if part)
    shown = "".join(text.split("\n")[line - 1 : line]).strip()[:120]
    where = f"line {line} ({shown!r})" if shown else f"line {line}"
    raise UserError(f"Cannot read {what} as YAML at {where}: {problem}.")
