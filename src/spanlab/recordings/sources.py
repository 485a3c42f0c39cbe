"""A recording from whatever the user hands over."""

import os
from pathlib import Path

from spanlab.model import SpanlabError, Trace
from spanlab.recordings.files import is_recording, read_recording
from spanlab.recordings.making import recording_of
from spanlab.recordings.steps import Recording

type Source = str | os.PathLike[str] | Trace | Recording


def load_recording(source: Source) -> Recording:
    """From a recording file, a Trace, or any trace file that `spanlab import` reads."""
    if isinstance(source, Recording):
        return source
    if isinstance(source, Trace):
        return recording_of(source)
    path = Path(source).expanduser()
    if not path.is_file():
        raise SpanlabError(
            f"The recording {path} does not exist. Write it with `spanlab pin`, or run pytest with --spanlab-record."
        )
    if is_recording(path):
        return read_recording(path)
    from spanlab.store import read_spans

    if not (traces := Trace.group(span for span in read_spans(path) if not span.from_judge)):
        raise SpanlabError(f"{path} holds no spans, so nothing can be replayed.")
    return recording_of(*traces)
