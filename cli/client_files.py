"""This module adds the server to an MCP client's JSON or TOML file, and keeps the rest."""

import shutil
import tempfile
import tomllib
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import count
from operator import getitem
from pathlib import Path
from typing import Any, NamedTuple

from evogrove.cli import jsonc
from evogrove.engine.errors import UserError

NAME = "evogrove"
_BOM = "\ufeff"


class Format(NamedTuple):
    name: str
    loads: Callable[[str], Any]
    put: Callable[[str, Sequence[str], Any], str]


def _put_toml(text: str, keys: Sequence[str], value: Any) -> str:
    import tomlkit

    body = text.removeprefix(_BOM)
    document = tomlkit.parse(body)
    section, name = keys[:2]
    servers = document.get(section, {})
    if name in servers or isinstance(servers, tomlkit.items.InlineTable):
        reduce(getitem, keys[:-1], document)[keys[-1]] = value
        new = tomlkit.dumps(document)
    else:  # anywhere but at the end, a new table could capture the keys that follow it
        new = body + "\n" * bool(body) + tomlkit.dumps({section: {name: value}})
    if "\r\n" in text:
        new = new.replace("\r\n", "\n").replace("\n", "\r\n")
    return _BOM * text.startswith(_BOM) + new


JSON = Format("JSON", jsonc.loads, jsonc.put)
TOML = Format("TOML", lambda text: tomllib.loads(text.removeprefix(_BOM)), _put_toml)


def _changes(keys: list[str], old: Any, new: Any) -> Iterator[tuple[list[str], Any]]:
    """Yield the fewest (key path, value) assignments that make `old` contain all of `new`."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in new.items():
            yield from _changes([*keys, key], old.get(key), value)
    elif old != new:
        yield keys, new


def merged(text: str, form: Format, section: str, entry: dict[str, Any]) -> str:
    """Return `text` with the entry merged in, keeping what the user added to an earlier entry."""
    expected = form.loads(text)
    if not isinstance(expected, dict) or not isinstance(expected.get(section) or {}, dict):
        raise ValueError(f"it has no place for a table called {section}")
    servers = expected[section] = expected.get(section) or {}
    old = servers.get(NAME)
    if isinstance(old, dict) and ("url" in old) != ("url" in entry):
        old = None  # the keys of one transport are errors in the other
    for keys, value in list(_changes([section, NAME], old, entry)):
        text = form.put(text, keys, value)
        reduce(getitem, keys[:-1], expected)[keys[-1]] = value
    if form.loads(text) != expected:
        raise ValueError("the entry cannot be added without changing something else")
    return text


def write_entry(path: Path, form: Format, section: str, entry: dict[str, Any]) -> str:
    """Merge the entry into the file, and say what was done."""
    target = path.resolve()  # so that a link into a folder of dotfiles stays a link
    try:
        old = target.read_bytes() if target.exists() else None
        new = merged((old or b"").decode(), form, section, entry).encode()
        if new == old:
            return f"{path} has this entry already."
        target.parent.mkdir(parents=True, exist_ok=True)
        if old is None:
            _replace(target, new, target)
            return f"Created {path}."
        backups = (path.with_name(f"{path.name}.bak{number or ''}") for number in count())
        backup = next(name for name in backups if not name.exists())
        _replace(backup, old, target)
        _replace(target, new, target)
        return f"Updated {path}. The earlier file is {backup}."
    except ValueError as error:
        raise UserError(
            f"{path} was left as it is. Read as {form.name} in UTF-8: {error}. Mend the file, or "
            "leave out --write and paste the entry yourself."
        ) from error
    except OSError as error:
        raise UserError(f"{path} was left as it is: {error}.") from error


def _replace(path: Path, content: bytes, like: Path) -> None:
    """Write a file atomically with the permissions of `like`, since these files hold API keys."""
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.touch(0o600)
        draft.write_bytes(content)
        if like.exists():
            shutil.copymode(like, draft)
        draft.replace(path)
