"""Where a named model is reached, and with which key."""

import httpx2
from pydantic_ai.exceptions import UserError
from pydantic_ai.models import Model as PydanticModel
from pydantic_ai.models import infer_model

from spanlab.llm.names import qualified
from spanlab.model import ConfigError


def model_named(name: str) -> PydanticModel:
    """`name` has its provider in front. Raises ConfigError for an unknown provider or a missing key."""
    provider = name.partition(":")[0]
    try:
        return infer_model(name)
    except ImportError:
        extra = "spanlab[anthropic]" if provider == "anthropic" else f"pydantic-ai-slim[{provider}]"
        raise ConfigError(f'The model {name} needs another package: pip install "{extra}"') from None
    except (UserError, httpx2.InvalidURL) as error:
        first_clause = str(error).splitlines()[0].split(" or pass it via")[0].replace("`", "").rstrip(".")
        raise ConfigError(f"Cannot use the model {name.removeprefix('openai-chat:')}. {first_clause}.") from None


def key_of(model: PydanticModel) -> str | None:
    key = getattr(getattr(model, "client", None), "api_key", None)
    return key if isinstance(key, str) else None


def openai_endpoint(name: str) -> tuple[str, str, str]:
    """For a plain OpenAI client: the base URL, the key and the model's name there."""
    model = model_named(qualified(name))
    if not model.base_url or (key := key_of(model)) is None:
        raise ConfigError(f"{name} has no OpenAI-compatible endpoint. Name a model at OpenAI, OpenRouter or Ollama.")
    # Anthropic serves Chat Completions too, one level down.
    return model.base_url.rstrip("/") + "/v1" * (model.system == "anthropic"), key, model.model_name
