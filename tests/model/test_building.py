import pickle
from dataclasses import FrozenInstanceError

import pytest

from spanlab.model import RawSpan
from spanlab.model.building import quick_constructor


def test_a_quick_constructor_gives_what_the_class_itself_does():
    new_span, given = quick_constructor(RawSpan), ("a" * 32, "b" * 16, None, "step", 1, 2)
    made = new_span(*given, flags=3)

    assert type(made) is RawSpan
    assert made == RawSpan(*given, flags=3) == pickle.loads(pickle.dumps(made))
    assert made.attributes is not new_span(*given).attributes
    with pytest.raises(FrozenInstanceError):
        made.name = "other"
