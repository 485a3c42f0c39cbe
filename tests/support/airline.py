"""tau-bench's GPT-4o airline conversations as traces. It records no times or usage, so those are made from lengths."""

import functools
import json

from spanlab.model import Batch, Score
from spanlab.wire.genai import genai_message
from spanlab.wire.messages import read_message
from tests.support import spans
from tests.support.components import SHARED


@functools.cache
def runs():
    return json.loads((SHARED / "public/tau-bench/gpt-4o-airline.json").read_text(encoding="utf-8"))


def name_of(run):
    return f"{run['task_id']}/{run['trial']}"


def _spans(run, start):
    turns, trace = run["traj"], name_of(run)
    said = [json.dumps(genai_message(read_message(turn))) for turn in turns]
    at, asked, made = start, {}, []
    for index, turn in enumerate(turns):
        where = {"trace": trace, "parent": f"{trace} agent", "at": at}
        if turn["role"] == "assistant":
            used = sum(map(len, said[:index])) // 4, len(said[index]) // 4
            history = {
                "gen_ai.input.messages": f"[{','.join(said[:index])}]",
                "gen_ai.output.messages": f"[{said[index]}]",
            }
            ms = 350 + 14 * used[1]
            made.append(spans.llm(f"{trace} {index}", model="gpt-4o", tokens=used, ms=ms, attributes=history, **where))
            asked |= {call["id"]: call["function"]["arguments"] for call in turn.get("tool_calls") or ()}
        elif turn["role"] == "tool":
            result, arguments, ms = (
                turn["content"],
                json.loads(asked[turn["tool_call_id"]]),
                40 + len(turn["content"]) / 4,
            )
            error = result if result.startswith("Error") else None
            made.append(spans.tool(turn["name"], arguments, result, id=f"{trace} {index}", ms=ms, error=error, **where))
        else:
            ms = 200
        at += ms
    about = {
        "spanlab.kind": "agent",
        "spanlab.input": json.dumps(turns[1]["content"]),
        "spanlab.output": json.dumps([t["content"] for t in turns if t["role"] == "assistant" and t["content"]][-1]),
        "gen_ai.conversation.id": f"task-{run['task_id']}",
    }
    return [spans.agent("airline", id=f"{trace} agent", trace=trace, at=start, ms=at - start, attributes=about), *made]


def fill(store):
    """Each run's reward is the score `reward`, with its task as the case."""
    for number, run in enumerate(runs()):
        store.add(Batch(_spans(run, start=number * 600_000 + number**2 % 7 * 500_000)))
    store.save_scores(
        Score(
            "reward", run["reward"], run["reward"] == 1, trace_id=spans.trace_id(name_of(run)), case=str(run["task_id"])
        )
        for run in runs()
    )
