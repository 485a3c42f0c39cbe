"""Model names, and the one function through which spanlab calls a model."""

from typing import TYPE_CHECKING

from spanlab._exports import lazy_exports

if TYPE_CHECKING:
    from spanlab.llm.errors import ModelError
    from spanlab.llm.model import CONCURRENCY, TIMEOUT_S, AnyModel, Model
    from spanlab.llm.names import judge_name, qualified, suggested_judge
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "spanlab.llm.errors": "ModelError",
            "spanlab.llm.model": "CONCURRENCY TIMEOUT_S AnyModel Model",
            "spanlab.llm.names": "judge_name qualified suggested_judge",
        },
    )

__all__ = [
    "CONCURRENCY",
    "TIMEOUT_S",
    "AnyModel",
    "Model",
    "ModelError",
    "judge_name",
    "qualified",
    "suggested_judge",
]
