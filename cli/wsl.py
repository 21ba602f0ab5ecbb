"""This module connects a client on Windows to a server that runs in WSL2."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath

from evogrove.client.launch import Launch
from evogrove.engine.errors import UserError

USE_WSL = "Run `wsl --install`, then install and use evogrove inside WSL2."


def distribution() -> str | None:
    """Return the name of the WSL distribution that this process runs in, if any."""
    return os.environ.get("WSL_DISTRO_NAME") or None


def linux_path(path: PurePath) -> PurePosixPath:
    """Translate a Windows path for WSL, assuming that drives have their default mounts."""
    windows = PureWindowsPath(path)
    if windows.drive.lower().startswith(("\\\\wsl$\\", "\\\\wsl.localhost\\")):
        return PurePosixPath("/", *windows.parts[1:])
    if not windows.drive.endswith(":"):
        raise UserError(f"WSL cannot see {path}. Name a folder on a drive with a letter.")
    return PurePosixPath("/mnt", windows.drive[0].lower(), *windows.parts[1:])


def wsl_command(launch: Launch) -> list[str]:
    """Return the Windows command that starts the server. With --exec, no shell parses it."""
    if sys.platform == "win32":
        moved = replace(
            launch,
            workspace=launch.workspace and linux_path(launch.workspace),
            allow=[linux_path(path) for path in launch.allow],
        )
        # Only a login shell's PATH can say where the default distribution has evogrove.
        found = ["bash", "-lc", 'exec "$0" "$@"', "evogrove"]
        return ["wsl.exe", "--exec", *found, *moved.arguments()]
    if not (name := distribution()):
        raise UserError("--windows works on Windows, or inside WSL, and this is neither.")
    variables = [f"{key}={value}" for key, value in launch.cluster_environment().items()]
    setting = ["env", *variables] if variables else []
    return ["wsl.exe", "--distribution", name, "--exec", *setting, *launch.command()]


def windows_folder(variable: str) -> Path:
    """Return the folder that a Windows environment variable, such as APPDATA, names."""
    if sys.platform == "win32":
        return Path(os.environ[variable])

    def output(*command: str) -> bytes:
        nothing = subprocess.DEVNULL
        return subprocess.check_output(command, stdin=nothing, stderr=nothing, timeout=30)

    try:
        # /u prints UTF-16 and not the console's code page. `set` leaves an & in a name alone.
        lines = output("cmd.exe", "/d", "/u", "/c", "set", variable).decode("utf-16-le")
        named = dict(line.split("=", 1) for line in lines.splitlines() if "=" in line)[variable]
        return Path(os.fsdecode(output("wslpath", "-u", named)).rstrip("\n"))
    except (OSError, subprocess.SubprocessError, KeyError, UnicodeError) as error:
        raise UserError(
            f"Cannot ask Windows for %{variable}% ({error}). Name the client's file with --file."
        ) from error
