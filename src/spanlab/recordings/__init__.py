"""Answers a program's model calls and tool calls from a trace."""

from typing import TYPE_CHECKING

from spanlab._exports import lazy_exports

if TYPE_CHECKING:
    from spanlab.recordings.comparable import DATES, UUIDS
    from spanlab.recordings.making import recording_of
    from spanlab.recordings.player import Divergence, Player
    from spanlab.recordings.sources import load_recording
    from spanlab.recordings.steps import Recording
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "spanlab.recordings.comparable": "DATES UUIDS",
            "spanlab.recordings.making": "recording_of",
            "spanlab.recordings.player": "Divergence Player",
            "spanlab.recordings.sources": "load_recording",
            "spanlab.recordings.steps": "Recording",
        },
    )

__all__ = ["DATES", "UUIDS", "Divergence", "Player", "Recording", "load_recording", "recording_of"]
