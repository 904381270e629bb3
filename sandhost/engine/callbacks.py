"""How an adapter gets a decision, and how it has a server review that first."""

from collections.abc import Callable
from typing import NamedTuple

from sandhost.errors import SandhostError
from sandhost.model.decisions import Decision
from sandhost.model.events import Event
from sandhost.storage.records import Record

# Takes the decision, or the error that kept the event from being judged.
OnDecision = Callable[[Decision | SandhostError], None]


class Reviewed(NamedTuple):
    decision: Decision
    # Is given the record, even one that is not worth logging, and may change it. False keeps it out of the log.
    on_record: Callable[[Record], bool] | None = None


OnReviewed = Callable[[Reviewed], None]
# Takes the event, the decision of the evaluator's own policies, and what to call with the final one, now or later.
Review = Callable[[Event, Decision, OnReviewed], None]
