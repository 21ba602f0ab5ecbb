"""This is the entry point. A command imports slow libraries only when it runs."""

import atexit
import gc
from importlib import import_module
from typing import Any

import click

from evogrove.cli.wsl import USE_WSL
from evogrove.client.errors import Refused
from evogrove.engine.errors import UserError

# Each command is the function of that name in the module of that name in cli/commands.
COMMANDS = (
    *("run", "resume", "runs", "report", "export", "predict", "delete"),
    *("new", "check", "serve", "connect", "doctor", "lab"),
)


class _Commands(click.Group):
    """This group loads commands on demand, and shows a user's mistake with no traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in COMMANDS:
            return None
        return getattr(import_module(f"evogrove.cli.commands.{name}"), name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (UserError, Refused) as error:
            raise click.ClickException(" ".join(str(error).splitlines())) from error
        except ModuleNotFoundError as error:
            if error.name not in ("fcntl", "resource"):
                raise
            raise click.ClickException(f"This needs Linux or macOS. {USE_WSL}") from error


@click.group(cls=_Commands)
@click.version_option(package_name="evogrove")
def main() -> None:
    """Turn any LLM agent into a search for programs and predictive graphs."""
    # A short command mostly imports, and garbage collection frees nothing then or at exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


if __name__ == "__main__":
    main(prog_name="evogrove")
