"""Hands out a recording's steps as a program asks for them, and notices when it asks for something else."""

import itertools
import threading
from collections import OrderedDict
from collections.abc import Callable, Container, Iterator
from difflib import SequenceMatcher

from spanlab.model import SpanlabError
from spanlab.model.printing import printable
from spanlab.recordings.answers import answer_of
from spanlab.recordings.comparable import Ignore, Patterns, canonical
from spanlab.recordings.differences import diff_lines
from spanlab.recordings.matching import Difference, Matcher, ToolAsked
from spanlab.recordings.steps import ModelStep, Recording, Step, ToolStep
from spanlab.redaction import Redactor
from spanlab.wire import Answer, Api, Request

_COMPARED_FOR_A_HINT = 50
__tracebackhide__ = True


class Divergence(AssertionError, SpanlabError):
    """The run left its recording. `step` is the number of the recorded step, or None past the recording's end."""

    exit_code = 5

    def __init__(self, message: str, step: int | None = None) -> None:
        super().__init__(printable(message))
        self.step = step


class Player:
    """One replay, which any thread may use. `models` and `tools` say which calls it is asked to answer."""

    def __init__(
        self,
        recording: Recording,
        *,
        models: bool = True,
        tools: bool = True,
        live_tools: Container[str] = (),
        ignore: Patterns = (),
        redactor: Redactor | None = None,
    ) -> None:
        self.recording = recording
        self.divergence: Divergence | None = None
        """The first one, which a framework may have swallowed."""
        self._matcher = Matcher(Ignore(ignore), redactor or Redactor())
        self._lock = threading.Lock()
        # A plain dict looks past every entry that was deleted to find its first one.
        self._waiting: OrderedDict[int, Step] = OrderedDict(
            (step.number, step)
            for step in recording.steps
            if (models if isinstance(step, ModelStep) else tools and step.name not in live_tools)
            and (not tools or all(outer in live_tools for outer in step.inside))
        )
        self._required = OrderedDict((number, step) for number, step in self._waiting.items() if not step.optional)
        self._alike: dict[int, dict[int, Step]] = {}
        self._keys: dict[int, int] = {}
        # Tools between two model calls share a turn, since a framework may run them in any order.
        self._turns: dict[int, int] = {}
        turn = 0
        for step in self._waiting.values():
            if isinstance(step, ModelStep):
                key = self._matcher.model_key(step.prompt.system, step.prompt.messages)
                turn += 2 * recording.ordered
            else:
                key = self._matcher.tool_key(step.name, step.arguments)
            self._alike.setdefault(key, {})[step.number] = step
            self._keys[step.number] = key
            self._turns[step.number] = turn + (isinstance(step, ToolStep) and recording.ordered)

    @property
    def finished(self) -> bool:
        return self._due() is None

    def model_call(self, api: Api, request: Request) -> Answer:
        """Raises Divergence."""
        now = self._matcher.asked(request.model, request.prompt)
        key, title = self._matcher.model_key(request.prompt.system, now.history), f"model {request.model}"
        step = self._take(ModelStep, key, title, lambda step: self._matcher.model_differences(step, now))
        return answer_of(step, api, request)

    def tool_call(self, now: ToolAsked) -> ToolStep:
        """Raises Divergence."""
        key, title = self._matcher.tool_key(now.name, now.arguments), f"tool {now.name}"
        return self._take(ToolStep, key, title, lambda step: self._matcher.tool_differences(step, now))

    def diverge(self, message: str, step: int | None = None) -> Divergence:
        """A Divergence to raise, which `finish` raises again if it is the first."""
        divergence = Divergence(message, step)
        self.divergence = self.divergence or divergence
        return divergence

    def finish(self) -> None:
        """Raises the first Divergence, or one for the first recorded step that never happened."""
        if self.divergence is None and (step := self._due()):
            others = f", nor did {len(self._waiting) - 1:,} more" if len(self._waiting) > 1 else ""
            self.diverge(f"{self._place(step)} never happened{others}.", step.number)
        if self.divergence is not None:
            raise self.divergence

    def _due(self) -> Step | None:
        return next(iter(self._required.values()), None)

    def _take[S: (ModelStep, ToolStep)](
        self, kind: type[S], key: int, title: str, differences: Callable[[S], Iterator[Difference]]
    ) -> S:
        with self._lock:
            likely = itertools.chain(self._alike.get(key, {}).values(), self._waiting.values())
            found = next((s for s in likely if isinstance(s, kind) and next(differences(s), None) is None), None)
            due = self._due()
            if found is not None and (due is None or self._turns[found.number] <= self._turns[due.number]):
                del self._waiting[found.number], self._alike[self._keys[found.number]][found.number]
                self._required.pop(found.number, None)
                return found
            if due is None:
                raise self.diverge(f"The run called the {title} after the recording's last step.")
            if found is not None:
                message = f"{self._place(due)} did not happen before step {found.number} ({found.title})."
                raise self.diverge(message, due.number)
            turn = itertools.takewhile(
                lambda step: self._turns[step.number] <= self._turns[due.number], self._waiting.values()
            )
            near = list(itertools.islice((step for step in turn if isinstance(step, kind)), _COMPARED_FOR_A_HINT))
            if not near:
                raise self.diverge(f"{self._place(due)} was due, but the run called the {title}.", due.number)
            step = max(near, key=lambda candidate: _likeness(list(differences(candidate))))
            lines = [f"{self._place(step)} differs (- recorded, + now):"]
            for part, recorded, now in differences(step):
                lines.append(f"  {part}:")
                lines += [f"    {line}" for line in diff_lines(recorded, now)]
            raise self.diverge("\n".join(lines), step.number)

    def _place(self, step: Step) -> str:
        return f"Step {step.number} of {len(self.recording.steps)} ({step.title})"


def _likeness(changes: list[Difference]) -> tuple[int, float]:
    texts = [(canonical(change.recorded)[-2000:], canonical(change.now)[-2000:]) for change in changes]
    return -len(changes), sum(SequenceMatcher(None, old, new).quick_ratio() for old, new in texts)
