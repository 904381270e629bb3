"""Loads policies in the jail just to read what they declare."""

import asyncio
from collections.abc import Iterable

from sandhost.config.entry import Entry
from sandhost.errors import BadInput, PolicyFault
from sandhost.jail.supervisor import Supervisor
from sandhost.policies.jailed import JailedPolicy
from sandhost.policies.policy import Policy, Services
from sandhost.policies.sources import read_version


async def try_out(entry: Entry, services: Services, run_setup: bool = False) -> Policy:
    """Leaves nothing running."""
    try:
        policy = JailedPolicy(entry, read_version(entry), services)
        await policy.load(run_setup)
    except PolicyFault as fault:
        fault.line = fault.line or 1
        return Policy(entry, fault.at(str(entry.path)))
    except BadInput as error:
        return Policy(entry, str(error))
    await policy.close()
    return policy


async def inspect(entries: Iterable[Entry]) -> list[Policy]:
    services = Services(Supervisor())
    try:
        return await asyncio.gather(*(try_out(entry, services) for entry in entries))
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
