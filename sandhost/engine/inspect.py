"""Loads policies in the jail just to read what they declare. `setup` does not run."""

import asyncio
from collections.abc import Iterable

from sandhost.broker.addresses import resolve_by_dns
from sandhost.config.roster import Entry
from sandhost.engine.loader import read_source
from sandhost.engine.policy import Policy, Services, Slot
from sandhost.errors import BadInput, PolicyFault
from sandhost.jail.supervisor import Supervisor
from sandhost.store.store import Version


async def inspect(entries: Iterable[Entry]) -> list[Slot]:
    services = Services(Supervisor(), None, resolve_by_dns, lambda: None)

    async def one(entry: Entry) -> Slot:
        try:
            policy = Policy(entry, Version(read_source(entry), entry.settings.config), services)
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
