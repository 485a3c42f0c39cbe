"""Where a named model can be reached with a plain OpenAI client."""

from spanlab.llm.model import _inferred
from spanlab.llm.names import qualified
from spanlab.model import ConfigError


def openai_endpoint(name: str) -> tuple[str, str, str]:
    """The base URL, the key and the model's name there. Raises ConfigError when the key is missing."""
    model = _inferred(qualified(name))
    key = getattr(getattr(model, "client", None), "api_key", None)
    if not (model.base_url and isinstance(key, str)):
        raise ConfigError(f"{name} has no OpenAI-compatible endpoint. Name a model at OpenAI, OpenRouter or Ollama.")
    # Anthropic serves Chat Completions too, one level down.
    return model.base_url.rstrip("/") + "/v1" * (model.system == "anthropic"), key, model.model_name
