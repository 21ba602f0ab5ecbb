"""This module resolves the names of models to their endpoints, prices and API keys."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from evogrove.client.errors import LoopError
from evogrove.client.settings import LoopSettings

KEY_VARIABLES = {
    "anthropic": ("ANTHROPIC_API_KEY",),
    "openai": ("OPENAI_API_KEY",),
    "google": ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
}
_ALIASES = {"gemini": "google"}
_SHORTEST_SECRET = 12  # local servers take placeholders such as "none", which are words too


@dataclass(frozen=True)
class ModelEndpoint:
    provider: str
    name: str
    base_url: str | None
    price: tuple[float, float] | None  # dollars per million tokens read and written, if given
    key: str = field(repr=False)

    @property
    def label(self) -> str:
        return f"{self.provider}:{self.name}"


def redact(text: str) -> str:
    """Replace any API key in `text`, since some providers quote the key in their errors."""
    for variables in KEY_VARIABLES.values():
        for key in (os.environ.get(variable, "").strip() for variable in variables):
            if len(key) >= _SHORTEST_SECRET:
                text = text.replace(key, "[key]")
    return text


def endpoints(settings: LoopSettings) -> list[ModelEndpoint]:
    """Return each model's endpoint. Raise `LoopError` for any mistake that shows with no call."""
    models = list(dict.fromkeys(map(_split, settings.model)))
    prices = dict(map(_price, settings.price))
    if stray := [model for model in prices if model not in models]:
        raise LoopError(f"--price names {':'.join(stray[0])}, which no --model does.")
    if settings.base_url:
        _check_url(settings.base_url)
        if not models:
            raise LoopError("--base-url needs a model: add --model openai:NAME.")
    redirected = _redirected(settings.model)
    found = []
    for provider, name in models:
        base_url = settings.base_url if provider in redirected else None
        if provider == "openai":
            base_url = base_url or os.environ.get("OPENAI_BASE_URL")
        key = _key(provider, needed=not base_url)
        found.append(ModelEndpoint(provider, name, base_url, prices.get((provider, name)), key))
    return found


def with_models(settings: LoopSettings, models: Sequence[str]) -> LoopSettings:
    """Return the settings for other models, keeping the prices that still apply.

    `base_url` is kept only for the same provider, since it must not be sent another one's key.
    """
    named = set(map(_split, models))
    same = _redirected(models) == _redirected(settings.model)
    return settings.changed(
        {
            "model": models,
            "base_url": settings.base_url if same else None,
            "price": [price for price in settings.price if _price(price)[0] in named],
        }
    )


def _redirected(models: Sequence[str]) -> set[str]:
    """Return the providers whose requests go to `base_url`."""
    providers = {_split(model)[0] for model in models}
    return providers & {"openai"} or providers


def _split(model: str) -> tuple[str, str]:
    provider, _, name = (part.strip() for part in model.partition(":"))
    provider = _ALIASES.get(provider.lower(), provider.lower())
    if provider not in KEY_VARIABLES or not name:
        raise LoopError(
            f"{model!r} is not PROVIDER:NAME, with one of {', '.join(KEY_VARIABLES)}. For Ollama, "
            "vLLM or llama.cpp, pass --model openai:NAME --base-url URL."
        )
    return provider, name


def _price(text: str) -> tuple[tuple[str, str], tuple[float, float]]:
    model, _, amounts = text.rpartition("=")
    try:
        read, written = map(float, amounts.split(","))
    except ValueError:
        read = written = math.nan
    if not (model and 0 <= read < 1e6 and 0 <= written < 1e6):
        raise LoopError(
            f"--price cannot be {text!r}. Give dollars per million tokens read and written, as in "
            "openai:NAME=0.5,2."
        )
    return _split(model), (read, written)


def _check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound:
        raise LoopError("--base-url must be a whole address, such as http://localhost:11434/v1.")
    if parts.username is not None or parts.query:
        raise LoopError(
            "--base-url is saved with the run, so it may hold no password and no query. Put the "
            "key in the provider's variable, such as OPENAI_API_KEY."
        )


def _key(provider: str, needed: bool) -> str:
    variables = KEY_VARIABLES[provider]
    for variable in variables:
        if key := os.environ.get(variable, "").strip():
            if not (key.isascii() and key.isprintable()):
                raise LoopError(f"{variable} holds a character that no key has. Copy it again.")
            return key
    if needed:
        raise LoopError(f"The {provider} models need a key. Set {' or '.join(variables)}.")
    return "none"
