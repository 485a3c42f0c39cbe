"""What a model's name means, and which model judges."""

import os

from spanlab.config import load_config
from spanlab.model import ConfigError

_SMALL_MODELS = {
    "OPENAI_API_KEY": "openai:gpt-6-luna",
    "ANTHROPIC_API_KEY": "anthropic:claude-haiku-4-5",
    "OPENROUTER_API_KEY": "openrouter:openai/gpt-6-luna",
}


def qualified(name: str) -> str:
    """The name as pydantic-ai reads it, with its provider in front."""
    prefix, colon, _ = name.partition(":")
    if colon and _is_provider(prefix):
        return name
    if os.environ.get("OPENAI_BASE_URL"):
        return f"openai-chat:{name}"
    if "/" in prefix:
        return f"openrouter:{name}"
    # OpenAI's only names with a colon are fine-tunes. Anything else is a mistyped provider, and must not go to OpenAI.
    return name if colon and prefix != "ft" else f"openai-chat:{name}"


def _is_provider(prefix: str) -> bool:
    from pydantic_ai.providers import infer_provider_class

    try:
        infer_provider_class(prefix)
    except ValueError:
        return False
    except ImportError:
        pass
    return True


def suggested_judge() -> str | None:
    """A small model of a provider whose key is set."""
    return next((model for variable, model in _SMALL_MODELS.items() if os.environ.get(variable)), None)


def judge_name(given: str | None = None) -> str:
    """The judge that the user named. There is no default, because judging sends their data to a provider."""
    config = load_config()
    if name := given or os.environ.get("SPANLAB_JUDGE") or config.judge:
        return name
    place = config.path or "spanlab.toml"
    if config.path and config.path.name == "pyproject.toml":
        place = f"[tool.spanlab] in {place}"
    suggestion = suggested_judge() or _SMALL_MODELS["OPENAI_API_KEY"]
    key = "" if suggested_judge() else " That model needs OPENAI_API_KEY."
    raise ConfigError(
        f'No judge model is named, so nothing was sent. Add the line judge = "{suggestion}" to {place}, '
        f"or give --judge or SPANLAB_JUDGE.{key}"
    )
