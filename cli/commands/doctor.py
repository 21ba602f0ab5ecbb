import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Literal, NamedTuple

import anyio
import click

from evogrove.cli.arguments import workspace_option
from evogrove.cli.wsl import USE_WSL
from evogrove.engine.errors import UserError
from evogrove.engine.hardware import cores_present, gpus_present
from evogrove.engine.text.wording import counted

_LITTLE_SPACE = 2**30
_ASK_TORCH = """import torch
print(torch.__version__, torch.version.cuda or "", sep="\\n")
for index in range(torch.cuda.device_count() * torch.cuda.is_available()):
    print(torch.cuda.get_device_name(index))
"""


class Finding(NamedTuple):
    state: Literal["ok", "note", "FAULT"]
    text: str
    remedy: str = ""


def _confinement(workspace: Path) -> Finding:
    if sys.platform == "win32":
        return Finding("FAULT", "Windows has none.", USE_WSL)
    from evogrove.engine.sandbox import Sandbox

    async def check() -> None:
        async with Sandbox(hidden=[workspace]) as sandbox:
            await sandbox.check()

    try:
        anyio.run(check)
    except UserError as error:
        return Finding("FAULT", str(error))
    means = "Seatbelt" if sys.platform == "darwin" else "Landlock and seccomp"
    return Finding("ok", f"{means}: a test process was refused files, the network and signals.")


def _device() -> Finding:
    # torch is imported in another process, since a broken one may crash rather than raise.
    asked = subprocess.run([sys.executable, "-Pc", _ASK_TORCH], capture_output=True, text=True)
    if asked.returncode:
        cause = (asked.stderr.strip().splitlines() or [f"exit code {asked.returncode}"])[-1]
        remedy = f"Run `{sys.executable} -m pip install --force-reinstall torch`."
        return Finding("FAULT", f"Forest runs need torch, which fails: {cause}", remedy)
    version, cuda, *gpus = asked.stdout.splitlines()
    text = f"{', '.join([f'{cores_present()} cores', *gpus])}, torch {version}."
    if gpus:
        return Finding("ok", text)
    if not gpus_present():
        return Finding("ok", f"{text} No NVIDIA GPU is visible, so forests run on the CPU.")
    remedy = (
        f"Check with nvidia-smi that the driver supports CUDA {cuda}."
        if cuda
        else "Install a CUDA build of torch: https://pytorch.org/get-started/locally/"
    )
    return Finding("note", f"{text} There is a GPU, but this torch cannot use it.", remedy)


def _workspace(workspace: Path) -> Finding:
    from evogrove.engine.store import open_store
    from evogrove.engine.store.queries import DATABASE_NAME

    async def count() -> int:
        async with open_store(workspace) as store:
            return len(await store.runs())

    nearest = next(path for path in (workspace, *workspace.parents) if os.access(path, os.F_OK))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        remedy = "Choose another with --workspace or EVOGROVE_WORKSPACE."
        text = f"{workspace}: {nearest} is not a folder that you can write."
        return Finding("FAULT", text, remedy)
    try:
        runs = anyio.run(count) if (workspace / DATABASE_NAME).exists() else 0
    except UserError as error:
        return Finding("FAULT", str(error))
    free = shutil.disk_usage(nearest).free
    text = f"{workspace}: {counted(runs, 'run')}, {free / 1e9:.1f} GB free."
    if free < _LITTLE_SPACE:
        return Finding("note", text, "Free some space, for example with `evogrove delete`.")
    return Finding("ok", text)


def _model_keys() -> Finding:
    from evogrove.client.llm.providers import KEY_VARIABLES

    found = [
        f"{provider} ({name})"
        for provider, names in KEY_VARIABLES.items()
        for name in names
        if os.environ.get(name)
    ]
    if found:
        return Finding("ok", f"Set, but not tried: {', '.join(found)}.")
    return Finding(
        "note",
        "None is set. Only `evogrove run --model` needs one; a chat brings its own model.",
        f"Set one of {', '.join(names[0] for names in KEY_VARIABLES.values())}, "
        "or pass --base-url for a local model.",
    )


@click.command()
@workspace_option
def doctor(workspace: Path) -> None:
    """Check confinement, device, workspace and model keys."""
    checks = {
        "Confinement": lambda: _confinement(workspace),
        "Device": _device,
        "Workspace": lambda: _workspace(workspace),
        "Model keys": _model_keys,
    }
    healthy = True
    for subject, check in checks.items():
        state, text, remedy = check()
        click.echo(f"{subject:13}{state:7}{text}")
        if remedy:
            click.echo(f"{'':20}{remedy}")
        healthy &= state != "FAULT"
    sys.exit(0 if healthy else 1)
