"""`ctx.shared`: the checks of its arguments, and which copy of the data a call gets."""

from abc import abstractmethod
from typing import Any

from sandhost.broker.call import Broker, BrokeredCall, Mocks, Resource
from sandhost.config.schema import KIB
from sandhost.errors import NO_DATABASE, BadInput, CallFailed, PolicyFault, StoreError
from sandhost.jail.frames import check_json
from sandhost.storage.shared import SharedData, SharedValues
from sandhost.util import jsonio

_LONGEST_SECONDS = 1e9


class _Stored(Resource):
    def __init__(self, broker: Broker) -> None:
        super().__init__(broker)
        self.data: SharedData | None = None

    async def close(self) -> None:
        if self.data:
            await self.data.wait()


class _SharedCall(BrokeredCall):
    @abstractmethod
    def apply(self, values: SharedValues) -> Any: ...

    @property
    def most_bytes(self) -> float:
        return self.broker.limits.state_kib * KIB

    def check(self) -> None:
        if len(self.arguments) == 1:
            return
        _, value, seconds = self.arguments
        if jsonio.deeper_than([value], self.broker.limits.depth):
            raise PolicyFault("size", "the value for ctx.shared is nested deeper than the limit")
        check_json(value, "the value for ctx.shared")
        if seconds is not None and not 0 < seconds <= _LONGEST_SECONDS:
            raise BadInput(f"seconds must be above 0, and at most {_LONGEST_SECONDS:.0f}")

    async def perform(self) -> Any:
        storage, event, policy = self.caller.storage, self.caller.event, self.broker.policy
        if not (storage and event):
            raise CallFailed("it is for hooks and commands, not for setup")
        stored = self.broker.resource(_Stored)
        data = stored.data = stored.data or SharedData(storage, policy)
        try:
            if not event.dry_run:
                return await data.use(self.apply)
            # A copy, which ends with the event.
            copies = self.caller.done.setdefault("shared", {})
            if policy not in copies:
                copies.setdefault(policy, SharedValues(await data.use(lambda values: values.row)))
            return self.apply(copies[policy])
        except StoreError as error:
            raise PolicyFault("crash", NO_DATABASE if storage.backend.is_required else str(error)) from None

    def mock(self, mocks: Mocks) -> Any:
        return self.apply(mocks.shared)


class Get(_SharedCall):
    def apply(self, values: SharedValues) -> Any:
        return values.get(self.arguments[0])


class Set(_SharedCall):
    def apply(self, values: SharedValues) -> None:
        key, value, seconds = self.arguments
        values.set(key, value, seconds, self.most_bytes)


class Add(_SharedCall):
    def apply(self, values: SharedValues) -> float:
        key, amount, seconds = self.arguments
        return values.add(key, amount, seconds, self.most_bytes)
