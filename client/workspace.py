"""This module finds the default workspace, and keeps the token of its HTTP server."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from platformdirs import user_data_path


def default_workspace() -> Path:
    named = os.environ.get("EVOGROVE_WORKSPACE")
    return Path(named).expanduser() if named else user_data_path("evogrove", appauthor=False)


def token_path(workspace: Path) -> Path:
    return workspace / "http-token"


def read_token(workspace: Path) -> str:
    return token_path(workspace).read_text(encoding="utf-8-sig", errors="replace").strip()


def ensure_token(workspace: Path) -> str:
    """Return the workspace's token, creating one that only this user can read if need be."""
    if not token_path(workspace).exists():
        workspace.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=workspace) as file:
            print(secrets.token_urlsafe(32), file=file, flush=True)
            # A link appears whole or not at all, so servers that start together agree.
            with suppress(FileExistsError):
                token_path(workspace).hardlink_to(file.name)
    return read_token(workspace)
