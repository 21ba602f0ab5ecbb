"""`evogrove serve --http`, on loopback."""

import stat
import subprocess
import sys
from contextlib import contextmanager

import anyio
import httpx2
import pytest
from click.testing import CliRunner

from evogrove.cli.main import main
from evogrove.client.errors import Refused
from evogrove.client.remote import endpoint, token_for
from evogrove.client.session import connect_http
from evogrove.client.workspace import ensure_token, read_token, token_path

pytestmark = pytest.mark.anyio


@contextmanager
def serving(workspace, *options):
    command = [sys.executable, "-m", "evogrove.cli.main", "serve", "--http", "--port=0", *options]
    command.append(f"--workspace={workspace}")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield server, server.stderr.readline().removeprefix("Serving ").strip()
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def url(home):
    with serving(home / "shared", "--name=box.test") as (_, url):
        yield url


@pytest.fixture(autouse=True)
def environment(home, monkeypatch):
    monkeypatch.setenv("EVOGROVE_WORKSPACE", str(home / "shared"))
    monkeypatch.delenv("EVOGROVE_TOKEN", raising=False)


async def test_two_agents_share_a_run(url, monkeypatch):
    assert url.startswith("http://127.0.0.1:")
    # A proxy must not be sent the token. The server is no proxy, so using this one would fail.
    monkeypatch.setenv("ALL_PROXY", url.removesuffix("/mcp"))
    monkeypatch.delenv("NO_PROXY", raising=False)
    monkeypatch.delenv("no_proxy", raising=False)
    async with connect_http(url) as one, connect_http(url[:-4], mode="legacy") as other:
        run = (await one.start_run("circle-packing", options="n: 1")).facts.run_id
        async with anyio.create_task_group() as tasks:
            for session, radius in ((one, 0.25), (other, 0.5)):
                code = f"def solve():\n    return [[0.5, 0.5, {radius}]]\n"
                tasks.start_soon(session.submit_program, run, "s0", code)
        brief = (await other.get_brief(run)).facts
    assert (brief.steps, brief.best_score) == (2, pytest.approx(0.5))


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "box.test:9000", "Origin": "http://localhost:6274"}, 200),
        ({"Authorization": ""}, 401),
        ({"Authorization": "Bearer wrong"}, 401),
        ({"Host": "other.test"}, 421),
        ({"Origin": "http://other.test"}, 403),
    ],
)
def test_token_host_and_origin_are_checked(url, home, headers, status):
    token = read_token(home / "shared")
    usual = {"Authorization": f"Bearer {token}", "Accept": "application/json, text/event-stream"}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    response = httpx2.post(url, json=request, headers=usual | headers, trust_env=False, timeout=60)
    assert response.status_code == status
    assert ("start_run" in response.text) == (status == 200)


def test_the_token_is_private_and_lasts(url, home):
    assert stat.S_IMODE(token_path(home / "shared").stat().st_mode) == 0o600
    before = read_token(home / "shared")
    assert ensure_token(home / "shared") == before != ensure_token(home / "another")


def test_the_local_token_is_given_only_for_loopback(url, home, monkeypatch):
    for host in ("localhost", "127.0.0.1", "[::1]"):
        assert token_for(endpoint(f"http://{host}:1"), None, None) == read_token(home / "shared")
    for host in ("box.test", "localhost.box.test", "localhost@box.test", "192.0.2.1"):
        with pytest.raises(Refused, match="EVOGROVE_TOKEN"):
            token_for(endpoint(f"http://{host}:1"), None, None)
    monkeypatch.setenv("EVOGROVE_TOKEN", "theirs\n")
    assert token_for(endpoint("http://box.test"), None, None) == "theirs"


async def test_a_client_is_told_why_it_was_refused(url):
    for address, token, cause in ((url, "wrong", "refused the token"), (f"{url}x", None, "not an")):
        with pytest.raises(Refused, match=cause):
            async with connect_http(address, token):
                pass


async def test_https_works_and_a_server_that_dies_is_one_line(tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([*make.split(), *files], check=True, capture_output=True)
    with serving(tmp_path, f"--certificate={certificate}", f"--key={key}") as (server, url):
        with pytest.raises(Refused, match="CERTIFICATE_VERIFY_FAILED"):
            async with connect_http(url, workspace=tmp_path):
                pass
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        with pytest.raises(Refused, match=r"Cannot reach https://127\.0\.0\.1"):
            async with connect_http(url, workspace=tmp_path) as session:
                assert (await session.list_tasks()).facts.tasks
                server.kill()
                server.wait()
                await session.list_tasks()


def test_a_server_that_cannot_start_says_why(url, tmp_path):
    def error(*options):
        command = ["serve", f"--workspace={tmp_path}", *options]
        result = CliRunner().invoke(main, command, catch_exceptions=False)
        assert result.exit_code == 1
        return result.stderr

    assert "without --http" in error("--port=1")
    assert "Cannot listen on 127.0.0.1" in error("--http", f"--port={endpoint(url).port}")
    token_path(tmp_path).write_text("\n")
    assert "Delete it" in error("--http", "--port=0")
