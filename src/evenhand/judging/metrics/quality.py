"""The built-in metrics that ask for a point on a scale whose levels are described."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from evenhand.core.calls import Choice
from evenhand.core.errors import InputError
from evenhand.core.outcomes import Answered, Outcome
from evenhand.data.case import Case
from evenhand.data.chats.transcripts import for_one_line
from evenhand.judging.metrics import choices
from evenhand.judging.metrics.claims import claim_choices, mean_support
from evenhand.judging.metrics.rubric import MEANINGS, ScaleMetric
from evenhand.judging.metrics.trajectories import opening_requests, transcript
from evenhand.judging.results.scores import Score
from evenhand.llm.gateway import Model


class AnswerRelevance(ScaleMetric):
    """The metric `answer_relevance`: how well the output addresses the input, whether or not it is true."""

    name = "answer_relevance"
    requires = ("input",)
    shows = ("input", "output")
    local_prompts = (choices.RELEVANT,)
    prompt = """\
Judge how well the output addresses the input. Whether it is true does not matter here, nor does its length.

10: It answers all that was asked, directly, with nothing beside the point.
7: It answers the main request, but skips a minor part or adds some padding.
5: It answers only part of the request, or buries the answer.
2: It is on the topic but does not answer.
0: It is off the topic, empty or a refusal."""


class AnswerCorrectness(ScaleMetric):
    """The metric `answer_correctness`: how well the output's meaning agrees with the expected answer."""

    name = "answer_correctness"
    requires = ("expected",)
    shows = ("input", "expected", "output")
    local_prompts = (choices.CORRECT,)
    prompt = """\
Judge whether the output agrees with the expected answer, which you should take as right. Compare meaning, not \
wording or format. Extra detail is harmless unless it contradicts the expected answer.

10: It gives every essential fact of the expected answer, and contradicts none.
7: Its main answer is right, but a minor detail is missing or inexact.
5: Some essential facts are right, and others are missing or wrong.
2: Its main answer is wrong, or hedged between right and wrong, though some detail is right.
0: It is wrong, empty or no answer."""


class Summarization(ScaleMetric):
    """The metric `summarization`: how good a summary the output is of `context`, or else of `input`."""

    name = "summarization"
    shows = ("input", "context", "output")
    local_prompts = (choices.SUPPORTED, choices.SUMMARY_COVERS, choices.SUMMARY_READABLE)
    prompt = """\
Judge the output as a summary of the source. In order of weight, it should be faithful (it says nothing that the \
source does not), covering (it has the main points) and concise (no repetition or minor detail).

10: Faithful, with every main point, and nothing to cut.
7: Faithful, but it misses one main point or is somewhat wordy.
5: Faithful, but it misses several main points or mostly copies the source; or it has one small invention.
2: It distorts or invents something that matters.
0: It is mostly invented, empty or not a summary."""
    prompt_without_source = """\
Judge the output as a summary. Its source is not available, so do not guess whether it is faithful or complete. \
Judge only whether it is coherent, concise and clear on its own.

10: Clear, well ordered and self-contained, with nothing to cut.
7: Clear, but somewhat wordy or loosely ordered.
5: Understandable with effort, or repetitive.
2: Disjointed, or it contradicts itself.
0: Unreadable, empty or not a summary."""

    def has_source(self, case: Case) -> bool:
        return self.sections(case)["source"] is not None

    def sections(self, case: Case) -> dict[str, str | None]:
        asked, context, output = case.text("input"), case.text("context"), case.text("output")
        if context:
            return {"input": asked, "source": context, "output": output}
        return {"input": None, "source": asked, "output": output}

    def read(self, case: Case, reply: str) -> Score:
        return self._with_caveat(case, super().read(case, reply))

    async def decide(self, case: Case, model: Model, sample: int) -> Outcome[Score]:
        outcome = await super().decide(case, model, sample)
        if not isinstance(outcome, Answered):
            return outcome
        return replace(outcome, value=self._with_caveat(case, outcome.value))

    def choices(self, case: Case) -> list[Choice]:
        """Return whether it reads well and, given a source, whether it covers that and each sentence is supported."""
        supported, covers, readable = self.local_prompts
        fields = self.local_fields(case)
        # The grading model cannot tell good prose, nor read a long source.
        asked = [choices.yes_no(readable, "write", **fields)]
        if source := fields["source"]:
            asked.append(choices.yes_no(covers, "write", **fields))
            asked += claim_choices(supported, "support", {"context": source, "output": fields["output"]})
        return asked

    def score_probabilities(self, case: Case, yes: Sequence[float]) -> Score:
        if not self.has_source(case):
            return self._with_caveat(case, super().score_probabilities(case, yes))
        concise, covering, *supported = yes
        faithful = mean_support(case.text("output") or "", supported)
        # Faithfulness multiplies, because good style must not rescue an invented summary.
        return Score(
            faithful * (covering + concise) / 2,
            f"The model's probabilities: faithful {faithful:.2f}, covering {covering:.2f}, concise {concise:.2f}.",
        )

    def _with_caveat(self, case: Case, scored: Score) -> Score:
        if self.has_source(case):
            return scored
        caveat = "No source was given, so faithfulness and coverage were not judged."
        return replace(scored, reason=f"{caveat} {scored.reason}")


class TrajectoryGoalCompletion(ScaleMetric):
    """The metric `trajectory_goal_completion`: whether an agent's steps reached the goal.

    The steps are `trajectory`, or else `output`. The goal is `input`, or else what the user first asked.
    """

    name = "trajectory_goal_completion"
    needs_output = False
    shows = ("input", "context", "expected", "trajectory", "output")
    meanings = MEANINGS
    local_prompts = (choices.GOAL_REACHED,)
    prompt = """\
Judge whether an agent reached the goal in the input, from its messages, tool calls and tool results. Trust what \
the tool results show over what the agent says it did. A detour or a mended error is harmless.

10: The steps show that every part of the goal was reached.
7: The main goal was reached, but a minor part was skipped or is unconfirmed.
5: Real progress, but a main part is undone.
2: Little progress, or a claim of success that the steps do not bear out.
0: No progress, or it worked against the goal."""

    def check(self, case: Case) -> None:
        if case.output is None and case.trajectory is None:
            raise InputError(f"{self.name} needs a `trajectory` or an `output`, and there is neither.")
        if self.sections(case)["input"] is None:
            raise InputError(f"{self.name} needs the goal: give `input`, or a trajectory with a user's message.")

    def scores_anew(self, case: Case) -> bool:
        """Those releases took only the first of several opening messages for the goal."""
        return len(self._goals(case)) > 1

    def sections(self, case: Case) -> dict[str, str | None]:
        return super().sections(case) | {
            "input": "\n\n".join(self._goals(case)) or None,
            "trajectory": transcript(self._steps(case)),
            "output": None if case.trajectory is None else case.text("output"),
        }

    def _steps(self, case: Case) -> Any:
        return case.output if case.trajectory is None else case.trajectory

    def _goals(self, case: Case) -> list[str]:
        stated = None if case.is_conversation else case.text("input")
        return [stated] if stated else opening_requests(self._steps(case))

    def local_fields(self, case: Case) -> dict[str, str | None]:
        fields = self.sections(case)
        steps = "\n".join(filter(None, (fields["trajectory"], fields["output"])))
        return fields | {"trajectory": for_one_line(steps) or "(nothing)"}
