"""How a tool is declared."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from mcp.types import CallToolResult


@dataclass(frozen=True)
class ToolSpec:
    function: Callable[..., Awaitable[CallToolResult]]
    title: str
    read_only: bool = False
    idempotent: bool = False
    destructive: bool = False
