"""This module knows where each MCP client lists its servers, and in what format."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evogrove.cli.client_files import JSON, TOML, Format
from evogrove.cli.wsl import windows_folder


def _home(windows: bool) -> Path:
    return windows_folder("USERPROFILE") if windows else Path.home()


def _settings(windows: bool) -> Path:
    """Return the folder in which desktop programs keep their settings."""
    if windows:
        return windows_folder("APPDATA")
    if sys.platform == "darwin":
        return Path.home() / "Library" / "Application Support"
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def _override(variable: str, windows: bool) -> Path | None:
    """Return the folder that a variable names. WSL's variables do not reach a Windows client."""
    named = os.environ.get(variable) if windows == (sys.platform == "win32") else None
    return Path(named) if named else None


def _claude_desktop(windows: bool) -> Path:
    folder = _settings(windows) / "Claude"
    if windows:  # installed as an MSIX package, it reads its own copy of that folder
        packaged = windows_folder("LOCALAPPDATA").glob(
            "Packages/Claude_*/LocalCache/Roaming/Claude"
        )
        folder = min(packaged, default=folder)
    return folder / "claude_desktop_config.json"


def _claude_code(windows: bool) -> Path:
    return (_override("CLAUDE_CONFIG_DIR", windows) or _home(windows)) / ".claude.json"


def _codex(windows: bool) -> Path:
    return (_override("CODEX_HOME", windows) or _home(windows) / ".codex") / "config.toml"


def _bearer(reference: str) -> dict[str, Any]:
    return {"headers": {"Authorization": f"Bearer {reference}"}}


@dataclass(frozen=True)
class McpClient:
    title: str
    file: Callable[[bool], Path]  # gives the user's file; its argument is true on Windows
    desktop: bool  # a desktop program runs on Windows even if its user works in WSL
    section: str = "mcpServers"
    form: Format = JSON
    stdio: dict[str, Any] = field(default_factory=dict)  # extra keys of an entry with a command
    http: dict[str, Any] | None = None  # extra keys of one with a URL; they never hold the token


CLIENTS = {
    "claude-desktop": McpClient("Claude Desktop", _claude_desktop, desktop=True),
    "claude-code": McpClient(
        "Claude Code",
        _claude_code,
        desktop=False,
        stdio={"type": "stdio"},
        http={"type": "http", **_bearer("${EVOGROVE_TOKEN}")},
    ),
    "cursor": McpClient(
        "Cursor",
        lambda windows: _home(windows) / ".cursor" / "mcp.json",
        desktop=True,
        stdio={"type": "stdio"},
        http=_bearer("${env:EVOGROVE_TOKEN}"),
    ),
    "vscode": McpClient(
        "VS Code",
        lambda windows: _settings(windows) / "Code" / "User" / "mcp.json",
        desktop=True,
        section="servers",
        stdio={"type": "stdio"},
        http={"type": "http", **_bearer("${env:EVOGROVE_TOKEN}")},
    ),
    "codex": McpClient(
        "Codex",
        _codex,
        desktop=False,
        section="mcp_servers",
        form=TOML,
        stdio={"startup_timeout_sec": 60},  # its default of 10 is short for a cold disk
        http={"bearer_token_env_var": "EVOGROVE_TOKEN"},
    ),
}
