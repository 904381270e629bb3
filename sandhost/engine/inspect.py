"""Loads policies in the jail just to read what they declare. `setup` does not run."""

import asyncio
from collections.abc import Iterable

from sandhost.config.entry import Entry
from sandhost.engine.jailed import JailedPolicy
from sandhost.engine.policy import Services, Slot
from sandhost.engine.sources import read_version
from sandhost.errors import BadInput, PolicyFault
from sandhost.jail.supervisor import Supervisor


async def inspect(entries: Iterable[Entry]) -> list[Slot]:
    services = Services(Supervisor())

    async def one(entry: Entry) -> Slot:
        try:
            policy = JailedPolicy(entry, read_version(entry), services)
            await policy.load(run_setup=False)
        except PolicyFault as fault:
            fault.line = fault.line or 1
            return Slot(entry, fault.at(str(entry.path)))
        except BadInput as error:
            return Slot(entry, str(error))
        await policy.close()
        return policy

    try:
        return await asyncio.gather(*map(one, entries))
    finally:
        services.supervisor.close()


async def read_data(entry: Entry) -> object:
    """The table that a file returns, evaluated in the jail. Raises `BadInput`."""
    services = Services(Supervisor())
    try:
        return await JailedPolicy(entry, read_version(entry), services).read_data()
    except PolicyFault as fault:
        raise BadInput(fault.at(str(entry.path))) from None
    finally:
        services.supervisor.close()
