import json
import os
import stat
import sys
import tomllib
from pathlib import PurePosixPath, PureWindowsPath

import pytest
from click.testing import CliRunner
from mcp import Client, StdioServerParameters

from evogrove.cli import jsonc, wsl
from evogrove.cli.commands.connect import connect as command
from evogrove.cli.main import main
from evogrove.client.session import Session

FILES = {
    "claude-desktop": (".config/Claude/claude_desktop_config.json", "mcpServers"),
    "claude-code": (".claude.json", "mcpServers"),
    "cursor": (".cursor/mcp.json", "mcpServers"),
    "vscode": (".config/Code/User/mcp.json", "servers"),
    "codex": (".codex/config.toml", "mcp_servers"),
}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("EVOGROVE_WORKSPACE", str(tmp_path / "workspace"))
    for name in ("XDG_CONFIG_HOME", "CODEX_HOME", "CLAUDE_CONFIG_DIR", "WSL_DISTRO_NAME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def connect(*arguments, status=0):
    result = CliRunner().invoke(main, ["connect", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def entry_in(text, client):
    loads = tomllib.loads if client == "codex" else json.loads
    return loads(text)[FILES[client][1]]["evogrove"]


@pytest.mark.parametrize("client", FILES)
def test_what_is_printed_is_what_is_written(client, home):
    folder = home / 'my "données" \\ 😀'
    folder.mkdir()
    printed = connect(client, "--allow", folder.name).stdout
    assert list(home.iterdir()) == [folder]
    entry = entry_in(printed, client)
    assert entry["command"] == sys.executable
    assert entry["args"][-3:] == ["serve", f"--allow={folder}", f"--workspace={home}/workspace"]

    connect(client, "--allow", folder.name, "--write")
    assert (home / FILES[client][0]).read_text() == printed
    assert "already" in connect(client, "--allow", folder.name, "--write").stderr
    assert not list(home.rglob("*.bak*"))


@pytest.mark.anyio
async def test_the_entry_starts_a_server_from_anywhere(home):
    (home / "table.csv").touch()
    entry = entry_in(connect("claude-desktop", "--allow", ".").stdout, "claude-desktop")
    async with Client(StdioServerParameters(**entry, cwd="/", env={"PATH": ""})) as client:
        assert (await Session(client).list_tasks()).facts.files == [str(home / "table.csv")]
    assert (home / "workspace" / "evogrove.db").exists()


def test_a_json_file_keeps_its_comments_mark_line_ends_mode_and_link(home):
    before = (
        '\ufeff// mine\r\n{\r\n\t"inputs": [1.50, "é // text",],\r\n\t"servers": {\r\n'
        '\t\t"other": {"url": "http://x/*"} // last\r\n\t},\r\n}\r\n'
    ).encode()
    real, link = home / "real.json", home / "mcp.json"
    real.write_bytes(before)
    real.chmod(0o640)
    link.symlink_to(real)
    connect("vscode", "--write", "--file", link)

    after = real.read_bytes()
    start, end = before.split(b" // last\r\n")
    assert after.startswith(start + b', // last\r\n\t\t"evogrove": {\r\n') and after.endswith(end)
    assert after.count(b"\n") == after.count(b"\r\n")
    assert link.is_symlink()
    connect("vscode", "--write", "--file", link, "--unconfined")
    assert "--unconfined" in jsonc.loads(real.read_text())["servers"]["evogrove"]["args"]
    assert (home / "mcp.json.bak").read_bytes() == before
    assert (home / "mcp.json.bak1").read_bytes() == after
    assert {stat.S_IMODE(path.stat().st_mode) for path in home.iterdir()} == {0o640}


@pytest.mark.parametrize(
    "before",
    [
        '\ufeff# mine\r\nmodel = "x" # why\r\n\r\n[mcp_servers.other]\r\ncommand = "o"\r\n',
        '[mcp_servers.a]\ncommand = "a"\n[tui] # mine\nx = 1\n[mcp_servers.b]\ncommand = "b"',
        '# mine\nmcp_servers = { other = { command = "o" } }\n',
        '# mine\nmcp_servers.other.command = "o"\nmodel = "x"\n',
        '[mcp_servers.evogrove] # mine\ncommand = "old"\n[mcp_servers.evogrove.env]\nA = "1"\n',
    ],
)
def test_a_toml_file_keeps_all_else(before, home):
    path = home / "config.toml"
    path.write_bytes(before.encode())
    connect("codex", "--write", "--file", path)
    after = path.read_bytes().decode()
    expected = tomllib.loads(before.removeprefix("\ufeff"))
    expected["mcp_servers"].setdefault("evogrove", {}).update(
        entry_in(connect("codex").stdout, "codex")
    )
    assert tomllib.loads(after.removeprefix("\ufeff")) == expected
    assert "# mine" in after and after[0] == before[0]
    assert after.count("\r\n") == after.count("\n") * ("\r" in before)


def test_an_earlier_entry_keeps_what_the_user_added_until_its_transport_changes(home):
    path = home / ".claude.json"
    path.write_text('{"mcpServers": {"evogrove": {"command": "old", "env": {"A": "1"}}}}')
    connect("claude-code", "--write")
    entry = entry_in(path.read_text(), "claude-code")
    assert (entry["command"], entry["env"]) == (sys.executable, {"A": "1"})
    connect("claude-code", "--write", "--server", "http://127.0.0.1:8765")
    assert entry_in(path.read_text(), "claude-code") == {
        "type": "http",
        "url": "http://127.0.0.1:8765/mcp",
        "headers": {"Authorization": "Bearer ${EVOGROVE_TOKEN}"},
    }


@pytest.mark.parametrize(
    ("client", "content"),
    [
        ("cursor", b'{"mcpServers": {'),
        ("cursor", b"[1]"),
        ("cursor", b'{"mcpServers": [1]}'),
        ("cursor", "{}".encode("utf-16")),
        ("codex", b"model = "),
    ],
)
def test_a_file_that_cannot_be_read_is_left_alone(client, content, home):
    path = home / "config"
    path.write_bytes(content)
    [line] = connect(client, "--write", "--file", path, status=1).stderr.splitlines()
    assert f"{path} was left as it is" in line
    assert list(home.iterdir()) == [path] and path.read_bytes() == content


def test_mistakes_are_named():
    assert "does not exist" in connect("cursor", "--allow", "missing", status=1).stderr
    server = ("--server", "http://127.0.0.1:1")
    assert "--allow is an option of" in connect("cursor", *server, "--allow", ".", status=1).stderr
    assert "starts itself" in connect("claude-desktop", *server, status=1).stderr
    assert "is not an address" in connect("cursor", "--server", "box:8765", status=1).stderr


def test_macos_has_its_own_folder(home, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    connect("claude-desktop", "--write")
    assert (home / "Library/Application Support/Claude/claude_desktop_config.json").exists()


def test_in_wsl_a_desktop_client_gets_wsl_exe_in_its_windows_file(home, monkeypatch):
    stand_ins = {
        "cmd.exe": "sys.stdout.buffer.write(f'{name}=C:\\\\é&{name}\\r\\n'.encode('utf-16-le'))",
        "wslpath": f"print('{home}/' + name[3:])",
    }
    for name, line in stand_ins.items():
        (home / name).write_text(f"#!{sys.executable}\nimport sys\nname = sys.argv[-1]\n{line}\n")
        (home / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}{os.pathsep}{os.defpath}")
    monkeypatch.setenv("WSL_DISTRO_NAME", "Debian")

    connect("claude-desktop", "--write")
    file = home / "é&APPDATA/Claude/claude_desktop_config.json"
    entry = entry_in(file.read_text(), "claude-desktop")
    assert entry["command"] == "wsl.exe"
    assert entry["args"][:4] == ["--distribution", "Debian", "--exec", sys.executable]
    assert entry_in(connect("codex").stdout, "codex")["command"] == sys.executable

    packaged = home / "é&LOCALAPPDATA/Packages/Claude_x/LocalCache/Roaming/Claude"
    packaged.mkdir(parents=True)
    connect("claude-desktop", "--write")
    assert (packaged / file.name).read_text() == file.read_text()


def test_on_windows_the_command_goes_through_wsl(home, monkeypatch):
    monkeypatch.setenv("USERPROFILE", str(home))
    monkeypatch.setattr(sys, "platform", "win32")
    command.main(["cursor", "--write"], standalone_mode=False)
    entry = entry_in((home / FILES["cursor"][0]).read_text(), "cursor")
    assert (entry["command"], entry["args"][-2:]) == ("wsl.exe", ["evogrove", "serve"])


def test_windows_paths_are_given_as_wsl_sees_them():
    assert wsl.linux_path(PureWindowsPath(r"D:\my data\x")) == PurePosixPath("/mnt/d/my data/x")
    assert wsl.linux_path(PureWindowsPath(r"\\wsl$\Debian\srv\x")) == PurePosixPath("/srv/x")
