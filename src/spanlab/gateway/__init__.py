"""A proxy that traces the model calls of any program, or answers them from a recording."""

from spanlab.gateway.serving import forward, replay
from spanlab.gateway.upstream import Upstream

__all__ = ["Upstream", "forward", "replay"]
