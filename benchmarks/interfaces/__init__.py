"""A client for each way in to sandhost, all with one shape. The benchmarks, soak and contract tests use them."""

from benchmarks.interfaces.acp import Acp
from benchmarks.interfaces.client import Answer, Client
from benchmarks.interfaces.cursor import Cursor, CursorOverHttp
from benchmarks.interfaces.hook import Hook
from benchmarks.interfaces.hosted import Http, Stream
from benchmarks.interfaces.hydra import Hydra
from benchmarks.interfaces.local import Api, Run

__all__ = ["Acp", "Answer", "Api", "Client", "Cursor", "CursorOverHttp", "Hook", "Http", "Hydra", "Run", "Stream"]

ALL: dict[str, type[Client]] = {
    "Installed hook": Hook,
    "hydra": Hydra,
    "ACP": Acp,
    "HTTP": Http,
    "Stream": Stream,
    "Python API": Api,
    "`run`": Run,
}
