"""Reads the Markdown code fences that chat models put around code."""

import re
from dataclasses import dataclass, field

_FENCE = re.compile(r"( *+)(`{3,}+|~{3,}+)([^`]*+)")
_WRAPPED = re.compile(r"\s*+```[\w \t+#-]*+\r?\n(.*)```\s*", re.DOTALL)


@dataclass
class CodeBlock:
    """One fenced block. It is not `closed` if the text ended before its closing fence."""

    indent: int
    fence: str
    language: str
    lines: list[str] = field(default_factory=list)
    closed: bool = False

    @property
    def text(self) -> str:
        margin = " " * self.indent
        return "".join(f"{line.removeprefix(margin)}\n" for line in self.lines)


def split_blocks(lines: list[str]) -> tuple[list[str], list[CodeBlock]]:
    """Separate `lines` into the prose and the fenced blocks, each in order."""
    prose: list[str] = []
    blocks: list[CodeBlock] = []
    for line in lines:
        fence = _FENCE.fullmatch(line)
        if blocks and not (block := blocks[-1]).closed:
            block.closed = bool(
                fence
                and fence[2].startswith(block.fence)
                and not fence[3].strip()
                and len(fence[1]) < block.indent + 4
            )
            if not block.closed:
                block.lines.append(line)
        elif fence:
            blocks.append(CodeBlock(len(fence[1]), fence[2], fence[3].strip().lower()))
        else:
            prose.append(line)
    return prose, blocks


def fenced_body(text: str) -> str | None:
    """Return what is inside the fence that wraps all of `text`, or None if there is none."""
    return wrapped[1] if (wrapped := _WRAPPED.fullmatch(text)) else None


def without_fence(lines: list[str]) -> list[str]:
    """Drop a fence around `lines`. An indented one stays, since it may belong to a docstring."""
    fenced = len(lines) > 1 and lines[0].startswith("```") and lines[-1].rstrip() == "```"
    return lines[1:-1] if fenced else lines
