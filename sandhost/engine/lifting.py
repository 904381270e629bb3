"""Takes away the stops of one event that the person has allowed, and leaves the rest of it judged."""

import asyncio
import contextlib
import hashlib
from collections.abc import Coroutine, Generator, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from sandhost.config.projects import main_folder
from sandhost.engine.merge import Vote
from sandhost.errors import PolicyFault, StoreError
from sandhost.jail.frames import read_value
from sandhost.model.decisions import STOPS, Decision, Lift
from sandhost.policies.call import AwaitedCall
from sandhost.storage.allowances import SAVE, TAKE, Allowance, Allowances
from sandhost.views.packing import Packed
from sandhost.views.subject import Subject

if TYPE_CHECKING:
    from sandhost.engine.evaluation import Evaluation
    from sandhost.engine.policy_call import PolicyCall

_Result = TypeVar("_Result")

_SPLITTING_SECONDS = 2
_Pieces = list[tuple[str, str]]


class Lifting:
    """Its generators stop for the database or a worker, as the evaluation's own steps do."""

    def __init__(self, evaluation: "Evaluation", allowances: Allowances) -> None:
        self._evaluation = evaluation
        self._allowances = allowances
        self.lifted: list[Lift] = list(evaluation.event.lifted)
        # Those that hold only once, and have been taken out of the store for this event.
        self._taken: list[Allowance] = []

    @cached_property
    def digest(self) -> str:
        """Tells this very call from any other. An agent that tries a command again may describe it in other words."""
        event, subject = self._evaluation.event, self._evaluation.original
        what: object = event.event
        if subject and (tool := subject.tool):
            view = tool.view
            is_command = view["kind"] == "execute" and tool.commands
            details = None if is_command else [view["name"], view["paths"], view.get("content"), view.get("input")]
            what = [view["kind"], tool.commands, view.get("cwd", event.cwd), details]
        elif subject:
            what = subject.text
        try:
            return hashlib.sha256(msgspec.json.encode(what, order="sorted", enc_hook=repr)).hexdigest()[:32]
        except (TypeError, UnicodeError, RecursionError):
            return ""

    @cached_property
    def _project(self) -> str | None:
        """The same for all worktrees of a clone."""
        root = self._evaluation.session.workspace.project.root
        return root and main_folder(root)

    def _fits(self, allowance: Allowance) -> bool:
        session = self._evaluation.session
        in_session = (allowance.agent, allowance.session) == (session.agent, session.id)
        match allowance.scope:
            case "always":
                return True
            case "project":
                return allowance.project == self._project
            case "session":
                return in_session
        # A run that the stop has ended is tried again in a new session.
        is_over = not self._evaluation.evaluator.has_session(allowance.agent, allowance.session)
        return allowance.call == self.digest and (in_session or (is_over and allowance.project == self._project))

    def _candidates(self, policy: str, rule: str | None, is_fault: bool = False) -> list[Allowance]:
        """One for this very call comes first. A fault is allowed only once, or a guard could fail silently."""
        try:
            found = [each for each in self._allowances.in_force(policy) if each.rule == rule and self._fits(each)]
        except StoreError:
            return []
        found.sort(key=lambda each: each.scope != "once")
        return [each for each in found if each.scope == "once" or not is_fault]

    def _lift_of(self, policy: str, rule: str | None) -> Lift | None:
        return next((each for each in self.lifted if (each.policy, each.rule) == (policy, rule)), None)

    async def allows(self, policy: str, rule: str | None, is_fault: bool = False) -> bool:
        if (lift := self._lift_of(policy, rule)) and (lift.scope == "once" or not is_fault):
            return True
        for allowance in self._candidates(policy, rule, is_fault):
            if allowance.scope != "once" or await self._take(allowance):
                self.lifted.append(Lift(policy, rule, allowance.id, allowance.scope))
                return True
        return False

    async def _take(self, allowance: Allowance) -> bool:
        """Of several calls that come at once, in any process, one gets it."""
        if self._evaluation.event.dry_run:
            return False
        with contextlib.suppress(StoreError):
            if await self._evaluation.evaluator.storage.backend.database.run(TAKE, allowance.id):
                self._taken.append(allowance)
                return True
        return False

    def give_back(self) -> Iterator[None]:
        """The call has been blocked all the same, so it has used none of them."""
        for allowance in self._taken:
            with contextlib.suppress(StoreError):
                yield from self._awaited(self._evaluation.evaluator.storage.backend.database.run(SAVE, *allowance.row))

    def can_lift(self, decision: Decision, votes: list[Vote]) -> bool:
        """Whether an allowance could lift this decision: it is one of the votes, and the call can be told again."""
        event = self._evaluation.event
        stops = (vote for vote in votes if vote.answer.verdict in STOPS)
        is_vote = any((vote.policy, vote.answer.reason) == (decision.policy, decision.reason) for vote in stops)
        return is_vote and not (event.dry_run or event.past_limit) and bool(self.digest)

    def _is_lifted(self, vote: Vote) -> Generator[None, None, bool]:
        asked = vote.policy, vote.answer.rule, vote.subject is None
        if vote.answer.verdict not in STOPS or not (self._lift_of(*asked[:2]) or self._candidates(*asked)):
            return False
        return (yield from self._awaited(self.allows(*asked)))

    def lift_all(self, calls: "list[PolicyCall]", own: Vote | None) -> Generator[None, None, Vote | None]:
        """Leaves in each call's report the votes that stand. Returns the host's `own` vote, if that does."""
        for call, report in [(call, call.report) for call in calls if call.report]:
            standing = []
            for vote in report.votes:
                standing += (yield from self._behind(call, vote)) if (yield from self._is_lifted(vote)) else [vote]
            report.votes = standing
        return None if own and (yield from self._is_lifted(own)) else own

    def _behind(self, call: "PolicyCall", vote: Vote) -> Generator[None, None, list[Vote]]:
        """The policy's other objection to the line, if any. It gave only its first, so each command is put to it."""
        evaluation, rule = self._evaluation, vote.answer.rule
        if not (rule and vote.part and vote.subject):
            return []
        pieces = yield from self._awaited(self._split(call, vote.subject, vote.part))
        if pieces is None:
            # The person has seen this whole line only if they have allowed it itself.
            lift = self._lift_of(vote.policy, rule)
            return [] if lift and lift.scope == "once" else [vote]
        for text, folder in pieces:
            again = evaluation.call_class(evaluation, call.policy, piece=vote.subject.with_only(text, folder))
            if evaluation.call_together([again]):
                yield
            for other in again.report.votes if again.report else ():
                if other.answer.verdict in STOPS and not (yield from self._is_lifted(other)):
                    assert call.report and again.report
                    call.report.faults += again.report.faults
                    return [other]
        return []

    async def _split(self, call: "PolicyCall", subject: Subject, line: str) -> _Pieces | None:
        """In the policy's worker, where reading an agent's text is jailed and bounded."""
        assert subject.tool
        event, view, root = self._evaluation.event, subject.tool.view, self._evaluation.session.workspace.project.root
        asked = AwaitedCall(
            "split", Packed.of([line, view.get("cwd", event.cwd), event.home, root, view.get("language")])
        )
        try:
            async with asyncio.timeout(_SPLITTING_SECONDS):
                done = await asked.result(call.policy.run(asked))
            return msgspec.convert(read_value(done.answer, "the commands", 3), _Pieces)
        except (PolicyFault, TimeoutError, msgspec.ValidationError):
            return None

    def _awaited(self, work: Coroutine[Any, Any, _Result]) -> Generator[None, None, _Result]:
        task = asyncio.ensure_future(work)
        task.add_done_callback(lambda _: self._evaluation.resume())
        yield
        return task.result()
