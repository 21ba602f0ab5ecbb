"""This module calls a language model, and retries through its provider's outages."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from time import monotonic

import anyio
import tenacity
from genai_prices import calc_price
from pydantic_ai import exceptions as faults
from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, TextPart, UserPromptPart
from pydantic_ai.models import Model as Backend
from pydantic_ai.settings import ModelSettings
from pydantic_ai.usage import RequestUsage

from evogrove.client.errors import Halted, LoopError
from evogrove.client.llm.providers import KEY_VARIABLES, ModelEndpoint, redact
from evogrove.client.settings import LoopSettings

MAX_REPLY = 400_000  # characters
MAX_REJECTIONS = 5  # requests in a row that a provider turns down
MAX_PAUSE = 60.0  # seconds between attempts, unless the provider asks for more
FIRST_CONNECTIONS = 3  # attempts at an address that has never answered, and may be wrong
CUT_OFF = "The reply was cut off at the limit on its length."
_OPENAI = "https://api.openai.com/v1"
_ANTHROPIC_REPLY_TOKENS = 16_384  # that API needs a limit
_CHARACTERS_A_TOKEN = 4  # estimates the usage when a server reports none

_backoff = tenacity.wait_exponential_jitter(initial=0.5, max=MAX_PAUSE, jitter=0.5)

# The library leaves the temperature out for models known to refuse it, and warns each time.
warnings.filterwarnings("ignore", message=r"(?s).*(?:[Ss]ampling param|temperature)")


@dataclass(frozen=True)
class Completion:
    reply: str
    problem: str  # why the reply is incomplete or missing, if it is
    input_tokens: int
    output_tokens: int
    cost: float | None
    seconds: float


def _backend(endpoint: ModelEndpoint) -> Backend:
    """Build the pydantic-ai model. Only its provider is imported, since each takes a second."""
    name, key, url = endpoint.name, endpoint.key, endpoint.base_url
    if endpoint.provider == "anthropic":
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        return AnthropicModel(name, provider=AnthropicProvider(api_key=key, base_url=url))
    if endpoint.provider == "google":
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        return GoogleModel(name, provider=GoogleProvider(api_key=key, base_url=url))
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(api_key=key, base_url=url or _OPENAI)
    if (url or _OPENAI).rstrip("/") == _OPENAI:
        return OpenAIResponsesModel(name, provider=provider)
    # Other servers speak Chat Completions, and Ollama knows the limit only by its older name.
    profile = OpenAIModelProfile(openai_chat_supports_max_completion_tokens=False)
    return OpenAIChatModel(name, provider=provider, profile=profile)


def _is_transient(error: BaseException) -> bool:
    """Return whether the same request may succeed later."""
    if isinstance(error, faults.ModelQuotaExceededError | faults.ContentFilterError):
        return False
    if isinstance(error, faults.ModelHTTPError):
        return error.status_code in (408, 409, 429) or error.status_code >= 500
    return isinstance(error, faults.ModelAPIError | faults.UnexpectedModelBehavior)


def _error(state: tenacity.RetryCallState) -> BaseException:
    error = state.outcome.exception() if state.outcome else None
    assert error
    return error


def _cause(error: BaseException) -> str:
    """Describe an error in one line with no keys, in the provider's own words if it gave any."""
    text = getattr(error, "body", None) if isinstance(error, faults.ModelAPIError) else None
    for key in ("error", "message"):
        text = text.get(key, text) if isinstance(text, dict) else text
    status = f"HTTP {error.status_code}: " if isinstance(error, faults.ModelHTTPError) else ""
    return " ".join(redact(f"{status}{text or error}").split())[:300].rstrip(".")


class LanguageModel:
    def __init__(self, endpoint: ModelEndpoint, settings: LoopSettings) -> None:
        self.label = endpoint.label
        self._endpoint = endpoint
        self._settings = settings
        self._backend = _backend(endpoint)
        self._takes_temperature = True
        self._answered = False
        self._rejections = 0
        self._quiet_until = 0.0  # one caller's Retry-After holds for all
        self.priced = True
        self.priced = self._cost(RequestUsage(input_tokens=1)) is not None

    def _cost(self, usage: RequestUsage) -> float | None:
        if price := self._endpoint.price:
            return (usage.input_tokens * price[0] + usage.output_tokens * price[1]) / 1e6
        if not self.priced:
            return None
        try:
            listed = calc_price(usage, self._endpoint.name, provider_id=self._endpoint.provider)
        except (LookupError, ValueError):
            return None
        return float(listed.total_price)

    async def complete(
        self,
        system: str,
        turns: Sequence[str],
        temperature: float,
        halted: anyio.Event,
        notify: Callable[[str], None],
    ) -> Completion:
        """Ask the model for its next turn, and retry transient errors.

        `turns` alternate between the user and the model, and end with the user's. Raise `LoopError`
        when a retry cannot help, and `Halted` if `halted` is set while waiting to retry.
        """
        messages: list[ModelMessage] = [
            ModelResponse([TextPart(text.strip() or "(nothing)")])
            if index % 2
            else ModelRequest([UserPromptPart(text)], instructions=system or None)
            for index, text in enumerate(turns)
        ]

        misses = 0

        async def pause(seconds: float) -> None:
            with anyio.move_on_after(seconds):
                await halted.wait()
                raise Halted

        def wait(state: tenacity.RetryCallState) -> float:
            asked = getattr(_error(state), "retry_after", None) or 0
            self._quiet_until = max(self._quiet_until, monotonic() + asked)
            return max(asked, _backoff(state))

        def give_up(state: tenacity.RetryCallState) -> bool:
            nonlocal misses
            error = _error(state)
            garbled = isinstance(error, faults.UnexpectedModelBehavior)
            misses += garbled or getattr(error, "phase", None) == "connect"
            if misses >= FIRST_CONNECTIONS and not self._answered:
                return True
            return monotonic() - started + state.upcoming_sleep > 60 * self._settings.patience

        def announce(state: tenacity.RetryCallState) -> None:
            cause = _cause(_error(state))
            notify(f"{self.label}: {cause}. Asking again in {state.upcoming_sleep:.1f} s.")

        if (quiet := self._quiet_until - monotonic()) > 0:
            await pause(quiet)
        started = monotonic()
        retrying = tenacity.AsyncRetrying(
            pause,
            give_up,
            wait,
            tenacity.retry_if_exception(_is_transient),
            before_sleep=announce,
            reraise=True,
        )
        try:
            response: ModelResponse = await retrying(self._request, messages, temperature)
        except (faults.ModelAPIError, faults.UnexpectedModelBehavior) as error:
            self._check_tolerable(error)
            problem = f"The provider turned the request down ({_cause(error)})."
            return Completion("", problem, 0, 0, 0, monotonic() - started)
        self._answered, self._rejections = True, 0
        return self._completion(response, len(system) + sum(map(len, turns)), started)

    async def _request(self, messages: list[ModelMessage], temperature: float) -> ModelResponse:
        timeout = self._settings.reply_timeout
        settings = ModelSettings(max_retries=0, request_timeout=timeout, cache={"messages": False})
        settings["timeout"] = timeout + 10  # Gemini needs 10 s or more; request_timeout fires first
        needed = _ANTHROPIC_REPLY_TOKENS if self._endpoint.provider == "anthropic" else None
        if limit := self._settings.reply_tokens or needed:
            settings["max_tokens"] = limit
        if self._takes_temperature:
            try:
                warm = ModelSettings(**settings, temperature=temperature)
                return await self._send(messages, warm)
            except faults.ModelHTTPError as error:
                if error.status_code not in (400, 422) or "temperature" not in str(error).lower():
                    raise
                self._takes_temperature = False
        return await self._send(messages, settings)

    async def _send(self, messages: list[ModelMessage], settings: ModelSettings) -> ModelResponse:
        try:
            return await model_request(self._backend, messages, model_settings=settings)
        # The providers' libraries do not check that a body has the fields that they read.
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise faults.UnexpectedModelBehavior(f"The answer is malformed: {error!r}") from error

    def _check_tolerable(self, error: Exception) -> None:
        """Raise `LoopError`, unless only this prompt is at fault, as when too long or filtered."""
        self._rejections += 1
        status = getattr(error, "status_code", None)
        where = self._endpoint.base_url or self._endpoint.provider
        variables = " or ".join(KEY_VARIABLES[self._endpoint.provider])
        if isinstance(error, faults.ModelAuthenticationError) or status in (401, 403):
            advice = f"The key was refused: check {variables}."
        elif isinstance(error, faults.ModelNotFoundError) or status == 404:
            advice = f"Check the model's name{', and --base-url' * bool(self._endpoint.base_url)}."
        elif isinstance(error, faults.ModelQuotaExceededError):
            advice = "The account's quota or credit is used up."
        elif _is_transient(error):
            advice = f"Gave up on {where}: check that it is up, and its address."
        elif self._answered and self._rejections < MAX_REJECTIONS:
            return
        elif isinstance(error, faults.ModelContextWindowExceededError):
            advice = "The prompt does not fit: give the model a larger context."
        else:
            advice = "It turns the requests down."
        raise LoopError(f"{self.label} failed ({_cause(error)}). {advice}") from None

    def _completion(self, response: ModelResponse, sent: int, started: float) -> Completion:
        text, usage = response.text or "", response.usage
        if not usage.input_tokens + usage.output_tokens:
            usage = RequestUsage(
                input_tokens=sent // _CHARACTERS_A_TOKEN,
                output_tokens=len(text) // _CHARACTERS_A_TOKEN,
            )
        cut = response.finish_reason == "length" or len(text) > MAX_REPLY
        return Completion(
            # JSON can carry half of a surrogate pair, which later code could not encode.
            redact(text)[:MAX_REPLY].encode(errors="replace").decode(),
            CUT_OFF if cut else "",
            usage.input_tokens,
            usage.output_tokens,
            self._cost(usage),
            monotonic() - started,
        )
