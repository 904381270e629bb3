"""Text that policies give for the model, held until the agent can take it."""

from sandhost.engine.merge import join_contexts
from sandhost.model.decisions import Decision
from sandhost.util.jsonio import Json
from sandhost.views.message_text import text_block


def resume_text(decision: Decision) -> str:
    """For a block on `turn:end`. sandhost's words come first, so it can pass for neither a command nor the person."""
    if decision.explained and decision.reason:
        return f'The sandhost policy "{decision.policy}" says that the work is not finished:\n{decision.reason}'
    return "A policy on this machine says that the work is not finished. Check it, or ask the user how to go on."


class PendingContext:
    """One session's."""

    def __init__(self) -> None:
        self.text = ""

    def add(self, hook: str, decision: Decision) -> None:
        """A prompt that never reaches the model takes its context with it."""
        if decision.context and not (hook == "prompt:pre" and decision.verdict != "continue"):
            self.text = join_contexts([self.text, decision.context])

    def take(self) -> str:
        text, self.text = self.text, ""
        return text

    def resume_prompt(self, decision: Decision) -> list[Json]:
        return [text_block(text) for text in (self.take(), resume_text(decision)) if text]
