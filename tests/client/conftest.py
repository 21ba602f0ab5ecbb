"""A loopback provider that speaks the wire formats of OpenAI, Anthropic and Gemini."""

import itertools
import json
import threading
import time
from collections import deque
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from evogrove.client.llm.providers import KEY_VARIABLES
from evogrove.client.session import connect
from evogrove.client.unattended.plan import LoopPlan, PlanFile
from evogrove.client.unattended.progress import Progress
from evogrove.client.unattended.supervisor import assemble, search

READ, WRITTEN = 1000, 100  # the tokens of every reply

# Each provider's own names for an HTTP status: OpenAI's code, Anthropic's type, Google's status.
_ERRORS = {
    400: ("unsupported_value", "invalid_request_error", "INVALID_ARGUMENT"),
    401: ("invalid_api_key", "authentication_error", "UNAUTHENTICATED"),
    402: ("insufficient_quota", "billing_error", "FAILED_PRECONDITION"),
    404: ("model_not_found", "not_found_error", "NOT_FOUND"),
    429: ("rate_limit_exceeded", "rate_limit_error", "RESOURCE_EXHAUSTED"),
    500: ("server_error", "api_error", "INTERNAL"),
    503: ("server_error", "overloaded_error", "UNAVAILABLE"),
}


@dataclass
class Request:
    wire: str
    body: dict
    headers: dict
    time: float

    @property
    def messages(self):
        """The system prompt and the turns of a Chat Completions request."""
        return [message["content"] for message in self.body["messages"]]

    @property
    def temperature(self):
        return self.body.get("generationConfig", self.body).get("temperature")


def _success(wire, model, text, cut):
    if wire == "chat":
        message = {"role": "assistant", "content": text}
        choice = {"index": 0, "message": message, "finish_reason": "length" if cut else "stop"}
        usage = {"prompt_tokens": READ, "completion_tokens": WRITTEN}
        return {
            **{"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": model},
            **{"choices": [choice], "usage": usage | {"total_tokens": READ + WRITTEN}},
        }
    if wire == "responses":
        status = "incomplete" if cut else "completed"
        content = [{"type": "output_text", "text": text, "annotations": []}]
        message = {"type": "message", "id": "msg_1", "role": "assistant", "status": status}
        return {
            **{"id": "resp_1", "object": "response", "created_at": 1, "model": model},
            **{"status": status, "output": [message | {"content": content}], "tools": []},
            "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
            "usage": {
                **{"input_tokens": READ, "input_tokens_details": {"cached_tokens": 0}},
                **{"output_tokens": WRITTEN, "output_tokens_details": {"reasoning_tokens": 0}},
                "total_tokens": READ + WRITTEN,
            },
        }
    if wire == "anthropic":
        return {
            **{"id": "msg_1", "type": "message", "role": "assistant", "model": model},
            "content": [{"type": "text", "text": text}] if text else [],
            "stop_reason": "max_tokens" if cut else "end_turn",
            "usage": {"input_tokens": READ, "output_tokens": WRITTEN},
        }
    content = {"role": "model", "parts": [{"text": text}] if text else []}
    usage = {"promptTokenCount": READ, "candidatesTokenCount": WRITTEN}
    return {
        "candidates": [{"content": content, "finishReason": "MAX_TOKENS" if cut else "STOP"}],
        "usageMetadata": usage | {"totalTokenCount": READ + WRITTEN},
        "modelVersion": model,
    }


def _failure(wire, status, message):
    code, kind, name = _ERRORS[status]
    if wire == "anthropic":
        return {"type": "error", "error": {"type": kind, "message": message}}
    if wire == "google":
        return {"error": {"code": status, "message": message, "status": name}}
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_POST(self):
        provider, path = self.server, self.path.partition("?")[0]
        ends = {"/completions": "chat", "/responses": "responses", "/messages": "anthropic"}
        wire = ends.get(path[path.rfind("/") :], "google")
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(wire, body, headers, time.monotonic())
        with provider.lock:
            provider.requests.append(request)
            act = provider.script.popleft() if provider.script else provider.answer(request)
        act = {"text": act} if isinstance(act, str) else act
        if "hang" in act:
            provider.hanging.set()
            provider.closing.wait()
        if "hang" in act or "drop" in act:
            return
        status = act.get("status", 200)
        if status == 200:
            reply = _success(wire, body.get("model", "gemini"), act.get("text"), "cut" in act)
        else:
            reply = _failure(wire, status, act.get("text", "Something went wrong"))
        payload = act.get("raw", json.dumps(reply)).encode()
        self.send_response(status)
        for name, value in ({"content-type": "application/json"} | act.get("headers", {})).items():
            self.send_header(name, value)
        self.send_header("content-length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload[: len(payload) // 2] if "half" in act else payload)


class Provider(ThreadingHTTPServer):
    """Plays its `script`, then `answer(request)`. An act is a reply's text, or a dict of `text`,
    `status`, `headers`, `raw` (the whole body), `cut`, `hang`, `drop` or `half`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lock, self.hanging, self.closing = threading.Lock(), *(threading.Event() for _ in "ab")
        self.requests, self.script = [], deque()
        numbers = itertools.count(2)
        self.answer = lambda request: self.program(next(numbers))

    @staticmethod
    def program(value):
        return (
            f"Summary: Return {value}.\nConcepts: constant/literal\n"
            f"```python\ndef solve():\n    return {value}\n```"
        )


@pytest.fixture
def provider(monkeypatch):
    for variable in (*itertools.chain(*KEY_VARIABLES.values()), "OPENAI_BASE_URL"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with Provider() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
async def session(home):
    """One real server for a whole module."""
    async with connect(home / "workspace", allow=[home]) as session:
        yield session


@pytest.fixture
def drive(session, provider, home):
    """`await drive(run_id, steps=3)` runs the loop against the provider, and gives its Progress."""

    async def drive(run_id, **given):
        given = {"model": ["openai:mock"], "base_url": f"{provider.url}/v1", "parallel": 1} | given
        plan = LoopPlan(
            settings=LoopPlan().settings.changed(given), limits=LoopPlan().limits.changed(given)
        )
        brief, plan_file = await session.get_brief(run_id), PlanFile(home, run_id)
        progress = Progress(brief.facts, plan)
        with plan_file.held():
            await search(session, brief, progress, assemble(plan, home), plan_file)
        return progress

    return drive
