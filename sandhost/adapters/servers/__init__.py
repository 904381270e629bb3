"""The client of `sandhost serve`: a developer's events go there as well as to their own policies.

`reviews` merges the two verdicts. It asks a `remote`, which sends the event over the `link`, or while the server is
out of reach has it judged `offline`, by what the `cache` holds. Such decisions wait in `undelivered`.
"""

from sandhost.adapters.servers.link import ServerLink, new_client, read_servers, remember_server
from sandhost.adapters.servers.protocol import UNEXPLAINED
from sandhost.adapters.servers.reviews import Servers

__all__ = ["UNEXPLAINED", "ServerLink", "Servers", "new_client", "read_servers", "remember_server"]
