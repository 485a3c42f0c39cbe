"""A model that scores an output against a criterion."""

import asyncio
import hashlib
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from typing import Any, NamedTuple

from pydantic_evals.evaluators import EvaluatorContext

from spanlab.config import load_config
from spanlab.evals.evaluators.evaluator import ScoringEvaluator
from spanlab.evals.evaluators.loop import in_background
from spanlab.evals.judging import prompts
from spanlab.evals.judging.calls import call_model, keep_judge_trace, links_to
from spanlab.evals.judging.evidence import Evidence, evidence_of, shown
from spanlab.evals.judging.reading import Scale, read_verdict
from spanlab.evals.judging.transcript import tool_results
from spanlab.evals.judging.verdict import Verdict, Vote, count_votes, total_usage
from spanlab.exporters.policy import current_redactor
from spanlab.llm import TIMEOUT_S, AnyModel, Model, ModelError, judge_name
from spanlab.model import Prompt, Score, Span, SpanlabError, Trace, Usage, UsageError
from spanlab.model.trace import sum_known
from spanlab.pricing import Prices
from spanlab.sdk import own_trace
from spanlab.wire import Reply
from spanlab.wire.shapes import present
from spanlab.wire.writers.common import NOTHING, finish_of

_RETRIES = 2
_LONGEST_NAME = 60
_CHARACTERS_A_TOKEN, _TOKENS_A_REPLY = 4, 150


class JudgeEstimate(NamedTuple):
    calls: int
    cost_usd: float | None


@dataclass(repr=False)
class Judge(ScoringEvaluator):
    """`criterion` is a rubric in your own words, or a preset: correctness, conciseness, helpfulness, faithfulness
    or task_completion.
    """

    criterion: str = "correctness"
    _: KW_ONLY
    model: AnyModel | Sequence[AnyModel] | None = None
    """Several models make a panel. By default SPANLAB_JUDGE, or `judge` in the configuration."""
    scale: float | tuple[float, float] = 10
    """The highest score, counting from 0, or the lowest and the highest."""
    threshold: float = 0.7
    """The lowest pass: a share of the scale if it is 1 or less, and otherwise a score."""
    name: str | None = None
    votes: int = 1
    """How many times each model is asked."""
    include_input: bool = True
    include_reference: bool = True
    include_tools: bool = True
    temperature: float | None = None
    max_tokens: int | None = None
    timeout: float = TIMEOUT_S
    concurrency: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.criterion, str) or not self.criterion.strip():
            raise UsageError(f"A judge needs a criterion: a sentence, or one of {', '.join(prompts.PRESETS)}.")
        close = get_close_matches(self.criterion, prompts.PRESETS, 1, 0.9)
        if close and not prompts.preset_name(self.criterion):
            raise UsageError(f"{self.criterion!r} is no preset. Did you mean {close[0]}? A rubric is a sentence.")
        low, high = self.scale if isinstance(self.scale, Sequence) else (0, self.scale)
        if not low < high:
            raise UsageError(f"A judge's scale must run from a lower number to a higher one, not {low} to {high}.")
        if not 0 <= self._pass_share <= 1:
            raise UsageError(f"The threshold {self.threshold} is not on the judge's scale of {low} to {high}.")
        if self.votes < 1 or self.timeout <= 0 or self.model in ([], ()) or (self.concurrency or 1) < 1:
            raise UsageError("A judge needs at least one model, and votes, timeout and concurrency above zero.")
        if self.name is None:
            words = " ".join(self.criterion.split())
            short = words if len(words) <= _LONGEST_NAME else f"{words[: _LONGEST_NAME - 1]}…"
            self.name = prompts.preset_name(self.criterion) or short

    def judge(
        self,
        output: Any,
        *,
        input: Any = None,
        reference: Any = None,
        context: Any = None,
        trace: Trace | None = None,
    ) -> Verdict:
        """Score one output. `context` is anything else that the judge should see, and `trace` gives tool results.

        A failed call gives a verdict with an `error`. Only a missing or refused key raises, as ConfigError.
        """
        pending = self.judge_async(output, input=input, reference=reference, context=context, trace=trace)
        return in_background(pending).result()

    async def judge_async(
        self,
        output: Any,
        *,
        input: Any = None,
        reference: Any = None,
        context: Any = None,
        trace: Trace | None = None,
    ) -> Verdict:
        tools = tool_results(trace) if trace and self.include_tools else None
        return await self._verdict(Evidence(output, input, reference, context, tools), trace.root if trace else None)

    async def score(self, ctx: EvaluatorContext) -> Score:
        verdict = await self._verdict(evidence_of(ctx, tools=self.include_tools), getattr(ctx, "span", None))
        return verdict.as_score(self.get_default_evaluation_name())

    @property
    def uses_judge(self) -> bool:
        return True

    def get_default_evaluation_name(self) -> str:
        return self.name or self.criterion

    def prepare(self) -> None:
        """Settles which models judge, for this run."""
        self._panel = self._find_panel()

    def estimate(self, ctx: EvaluatorContext) -> JudgeEstimate:
        prompt = self._prompt(evidence_of(ctx, tools=self.include_tools))
        characters = len(prompt.system or "") + len(prompt.messages[0].text or "")
        usage = Usage(characters // _CHARACTERS_A_TOKEN, _TOKENS_A_REPLY)
        costs = [cost for model in self._panel if (cost := model.cost(usage, self._prices)) is not None]
        priced = len(costs) == len(self._panel)
        return JudgeEstimate(len(self._panel) * self.votes, sum(costs) * self.votes if priced else None)

    @property
    def fingerprint(self) -> str | None:
        """`QUESTION.JUDGE`: people's labels outlive a change of the second half, but not of the first.

        None for a model object that calls no server, since its answers come from code that we cannot see.
        """
        if any(model.address is None for model in self._panel) or type(self) is not Judge:
            return None
        sees = self.include_input, self.include_reference, self.include_tools
        asked = prompts.INSTRUCTIONS, prompts.ANSWER_FORMAT, self._scale, self._pass_share, self._parameters
        how = [model.address for model in self._panel], self.votes, sees, asked
        return ".".join(hashlib.sha256(ascii(half).encode()).hexdigest()[:16] for half in (self._rubric, how))

    def __getstate__(self) -> dict[str, Any]:
        """Connections do not go to another process."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def _find_panel(self) -> list[Model]:
        given = judge_name().split(",") if self.model is None else self.model
        models = given if isinstance(given, Sequence) and not isinstance(given, str) else [given]
        return [Model.of(model, self.concurrency) for model in models]

    @cached_property
    def _panel(self) -> list[Model]:
        return self._find_panel()

    @cached_property
    def _prices(self) -> Prices:
        return Prices(load_config().prices)

    @property
    def _scale(self) -> Scale:
        return Scale(*self.scale) if isinstance(self.scale, Sequence) else Scale(0, self.scale)

    @property
    def _pass_share(self) -> float:
        return self.threshold if self.threshold <= 1 else self._scale.share(self.threshold)

    @property
    def _rubric(self) -> str:
        return prompts.PRESETS.get(prompts.preset_name(self.criterion) or "", self.criterion)

    @property
    def _parameters(self) -> dict[str, float]:
        return present(temperature=self.temperature, max_tokens=self.max_tokens)

    def _prompt(self, evidence: Evidence) -> Prompt:
        sections = {
            "context": evidence.context if self.include_input else None,
            "input": evidence.input if self.include_input else None,
            "tool_results": evidence.tool_results,
            "reference": evidence.reference if self.include_reference else None,
            "output": "" if evidence.output is None else evidence.output,
        }
        # A task's own input and output have not been through a store, and are about to leave the machine.
        texts = current_redactor().value({name: shown(text) for name, text in sections.items() if text is not None})
        return replace(prompts.judge_prompt(self._rubric, self._scale, texts), parameters=self._parameters)

    async def _verdict(self, evidence: Evidence, judged: Span | None) -> Verdict:
        panel, prompt = self._panel, self._prompt(evidence)
        with own_trace(f"judge {self.name}", input=self.criterion, judge=True, links=links_to(judged)) as run:
            asking = [self._vote(model, prompt) for model in panel for _ in range(self.votes)]
            votes = await asyncio.gather(*asking) if len(asking) > 1 else [await asking[0]]
            verdict = count_votes(votes, self._scale, self._pass_share, run.trace_id)
            if verdict.error:
                run.set_error(SpanlabError(verdict.error))
            else:
                run.set_output({"score": verdict.score, "passed": verdict.passed, "reason": verdict.reason})
        keep_judge_trace(run.batch)
        return verdict

    async def _vote(self, model: Model, prompt: Prompt) -> Vote:
        replies: list[Reply] = []
        question, material = prompt.messages, prompt.messages[0].text or ""
        vote = Vote(model.name)
        if prompt.parameters:
            prompt = replace(prompt, parameters=model.translate(prompt.parameters)[0])
        try:
            while vote.score is None and len(replies) <= _RETRIES:
                replies.append(reply := await call_model(model, prompt, self.timeout))
                text, ending = (reply.message or NOTHING).text or "", finish_of(NOTHING, reply.finish_reason)
                reading = read_verdict(text, self._scale, judged=material, cut=ending == "length")
                if reading and ending in ("stop", "length"):
                    vote = Vote(model.name, reading.score, reading.reason)
                else:
                    said = " ".join(text[:200].split())
                    vote = Vote(model.name, error=f"{model.name} gave no verdict in {len(replies)} tries: {said!r}")
                    prompt = replace(prompt, messages=(*question, *prompts.reminder(text, self._scale)))
        except ModelError as error:
            vote = Vote(model.name, error=str(error))
        costs = (model.cost(r.usage, self._prices, r.model) if r.cost_usd is None else r.cost_usd for r in replies)
        return replace(vote, usage=total_usage([reply.usage for reply in replies]), cost_usd=sum_known(costs))
