"""Text that policies give for the model, held until the agent can take it."""

from sandhost.engine.merge import join_contexts
from sandhost.model.decisions import Decision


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
