"""Each provider's wire format, on good days and bad."""

import json
import socket

import anyio
import pytest
import tenacity

from evogrove.client.errors import Halted, LoopError
from evogrove.client.llm import models
from evogrove.client.llm.models import CUT_OFF, MAX_REJECTIONS, LanguageModel
from evogrove.client.llm.providers import endpoints, with_models
from evogrove.client.settings import LoopSettings

pytestmark = [pytest.mark.anyio, pytest.mark.filterwarnings("ignore:.*(deprecated|Sampling)")]

KEY = "sk-test-0123456789abcdef"
WIRES = {
    "chat": ("openai:gpt-4o", "OPENAI_API_KEY", "/v1"),
    "responses": ("openai:gpt-4o", "OPENAI_API_KEY", "/v1"),
    "anthropic": ("anthropic:claude-sonnet-4-5", "ANTHROPIC_API_KEY", ""),
    "google": ("gemini:gemini-2.5-flash", "GEMINI_API_KEY", ""),
}


@pytest.fixture(params=WIRES)
def model(request, provider, monkeypatch):
    """Makes a model that speaks one wire format to the loopback provider."""
    name, variable, path = WIRES[request.param]
    monkeypatch.setenv(variable, KEY)
    monkeypatch.setattr(models, "_backoff", tenacity.wait_none())
    if request.param == "responses":
        monkeypatch.setattr(models, "_OPENAI", f"{provider.url}/v1")

    def make(**given):
        settings = LoopSettings(model=[name], **{"base_url": provider.url + path} | given)
        return LanguageModel(endpoints(settings)[0], settings)

    yield make
    assert {each.wire for each in provider.requests} <= {request.param}


async def ask(model, halted=None, notify=lambda text: None):
    return await model.complete("Be brief.", ["Hello"], 0.75, halted or anyio.Event(), notify)


async def test_a_reply_comes_with_its_tokens_and_list_price(model, provider):
    provider.script.append("Hi")
    completion = await ask(model(reply_tokens=77))
    assert (completion.reply, completion.problem) == ("Hi", "")
    assert (completion.input_tokens, completion.output_tokens) == (1000, 100)
    [request] = provider.requests
    listed = {"anthropic": (3, 15), "google": (0.3, 2.5)}.get(request.wire, (2.5, 10))
    assert completion.cost == pytest.approx((1000 * listed[0] + 100 * listed[1]) / 1e6)
    sent = json.dumps(request.body)
    # Anthropic's API takes no temperature any more, and the library knows it.
    assert request.temperature == (None if request.wire == "anthropic" else 0.75)
    assert all(part in sent for part in ("Be brief.", "Hello", ": 77"))
    assert KEY in str(request.headers) and KEY not in sent
    if request.wire == "anthropic":
        assert "cache_control" in request.body["system"][-1]


async def test_passing_faults_are_retried(model, provider):
    faults = [{"status": 500}, {"status": 503}, {"drop": 1}, {"half": 1, "text": "Lost"}]
    faults += [{"raw": "<html>Bad gateway</html>", "headers": {"content-type": "text/html"}}]
    faults += [{"raw": "{not json"}, {"raw": '{"candidates": 7}'}]
    provider.script.extend(["First", *faults, "At last"])
    subject, notices = model(), []
    await ask(subject)
    assert (await ask(subject, notify=notices.append)).reply == "At last"
    assert len(notices) == len(faults) == len(provider.requests) - 2


async def test_a_request_that_hangs_is_sent_again(model, provider):
    provider.script.append({"hang": 1})
    provider.answer = lambda request: "Awake"
    assert (await ask(model(reply_timeout=0.5))).reply == "Awake"
    assert len(provider.requests) > 1


async def test_retry_after_is_waited_out(model, provider):
    provider.script.extend([{"status": 429, "headers": {"retry-after": "1"}}, "Now"])
    assert (await ask(model())).reply == "Now"
    assert provider.requests[1].time - provider.requests[0].time >= 1


async def test_waiting_ends_with_the_search(model, provider):
    provider.script.append({"status": 429, "headers": {"retry-after": "600"}})
    halted = anyio.Event()
    with pytest.raises(Halted):
        await ask(model(), halted, lambda text: halted.set())


async def test_what_cannot_pass_stops_at_once_with_its_cause(model, provider):
    subject = model()
    for status, said, advice in [
        (401, f"Incorrect API key provided: {KEY}", "_API_KEY"),
        (404, "That model does not exist", "model's name"),
        (402, "You exceeded your quota", "quota or credit"),
        (400, "No such parameter", "turns the requests down"),
    ]:
        provider.requests.clear()
        provider.script.append({"status": status, "text": said})
        with pytest.raises(LoopError, match=advice) as raised:
            await ask(subject)
        assert said[:18] in str(raised.value) and KEY not in str(raised.value)
        assert len(provider.requests) == 1


async def test_patience_runs_out(model, provider):
    provider.answer = lambda request: {"status": 503}
    with pytest.raises(LoopError, match=r"HTTP 503.*Gave up"):
        await ask(model(patience=0))


@pytest.mark.parametrize("model", ["chat", "responses", "google"], indirect=True)
async def test_a_refused_temperature_is_left_out_from_then_on(model, provider):
    refusal = {"status": 400, "text": "Unsupported value: 'temperature' does not support 0.75"}
    provider.answer = lambda request: "Fine" if request.temperature is None else refusal
    subject = model()
    assert [(await ask(subject)).reply for _ in range(2)] == ["Fine", "Fine"]
    assert [request.temperature for request in provider.requests] == [0.75, None, None]


async def test_cut_off_empty_and_odd_replies(model, provider):
    provider.script.extend([{"text": "def so", "cut": 1}, "", f"\ud800 {KEY}"])
    subject = model()
    cut, empty, odd = [await ask(subject) for _ in range(3)]
    assert (cut.reply, cut.problem) == ("def so", CUT_OFF)
    assert (empty.reply, empty.input_tokens) == ("", 1000)
    assert odd.reply == "? [key]"


async def test_one_rejected_prompt_is_borne_but_not_many(model, provider):
    provider.script.append("Fine")
    provider.answer = lambda request: {"status": 400, "text": "Invalid prompt"}
    subject = model()
    await ask(subject)
    for _ in range(MAX_REJECTIONS - 1):
        assert "Invalid prompt" in (await ask(subject)).problem
    with pytest.raises(LoopError, match="Invalid prompt"):
        await ask(subject)


@pytest.mark.parametrize("model", ["chat", "anthropic", "google"], indirect=True)
async def test_an_endpoint_that_was_never_up_is_soon_given_up(model):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(LoopError, match="check that it is up"):
            await ask(model(base_url=f"http://127.0.0.1:{unheard.getsockname()[1]}"))


async def test_tokens_are_estimated_for_a_server_that_counts_none(provider):
    message = {"role": "assistant", "content": "four" * 10}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    body = {"id": "1", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}
    provider.script.append({"raw": json.dumps(body)})
    settings = LoopSettings(model=["openai:a:7b"], base_url=provider.url, price=["openai:a:7b=0,2"])
    completion = await ask(LanguageModel(endpoints(settings)[0], settings))
    assert (completion.output_tokens, completion.cost) == (10, pytest.approx(2e-5))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"model": ["gpt-4o"]}, "not PROVIDER:NAME"),
        ({"model": ["anthropic:any"]}, "Set ANTHROPIC_API_KEY"),
        ({"base_url": "http://127.0.0.1/v1"}, "needs a model"),
        ({"model": ["openai:a"], "base_url": "localhost:8080"}, "whole address"),
        ({"model": ["openai:a"], "base_url": "http://me:secret@127.0.0.1/v1"}, "no password"),
        ({"model": ["openai:a"], "price": ["openai:a=cheap"]}, "dollars per million"),
        ({"model": ["openai:a"], "price": ["openai:b=1,2"]}, "no --model does"),
    ],
)
def test_mistakes_are_found_before_any_call(provider, given, cause):
    with pytest.raises(LoopError, match=cause):
        endpoints(LoopSettings(**given))


def test_an_endpoint_is_never_sent_another_providers_key(provider, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    mixed = LoopSettings(model=["openai:local", "anthropic:any"], base_url=provider.url)
    assert [each.base_url for each in endpoints(mixed)] == [provider.url, None]
    assert with_models(mixed, ["anthropic:any"]).base_url is None
    assert with_models(mixed, ["openai:other"]).base_url == provider.url
