"""A host for trying one policy: nothing that it does leaves the process."""

from pathlib import Path
from typing import Any

from sandhost import jsonio
from sandhost.broker.fetch import Network
from sandhost.broker.request import Request
from sandhost.config.entry import Entry, Roster
from sandhost.config.schema import Config
from sandhost.engine.host import Host
from sandhost.errors import DaemonError
from sandhost.home import Home
from sandhost.jsonio import Json


class Trial(Roster):
    """Both the roster and the network of its host."""

    http_url = token = ""

    def __init__(self, home: Home, entry: Entry) -> None:
        self.entry = entry
        self.replies: dict[str, Json] = {}
        self.results: Json = {}
        # Each request, as its method, its URL or name, and its body.
        self.sent: list[str] = []
        self.host = Host(self, home=home, network=Network(self, mock=self._fetch), on_disk=False)

    def active(self, config: Config) -> list[Entry]:
        return [self.entry]

    def files(self) -> list[Path]:
        return [self.entry.path]

    def _fetch(self, request: Request) -> Json:
        url = str(request.address)
        self.sent.append(f"{request.method} {url} {(request.body or b'').decode(errors='replace')}")
        prefix = max(filter(url.startswith, self.replies), key=len, default=None)
        if prefix is None:
            return {"ok": False, "error": f"no reply is mocked for {url}"}
        reply: Json = {"status": 200, "headers": {}, "body": ""} | self.replies[prefix]
        if "error" in reply:
            return {"ok": False, "error": reply["error"]}
        body = reply["body"] if isinstance(reply["body"], str) else jsonio.encode(reply["body"]).decode()
        return reply | {"ok": reply["status"] in range(200, 300), "body": body}

    async def request(self, method: str, params: Json) -> Any:
        self.sent.append(f"rpc {method} {jsonio.encode(params).decode()}")
        if method not in self.results:
            raise DaemonError(f"no result is mocked for {method}")
        return self.results[method]
