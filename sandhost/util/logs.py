"""The diagnostic log: one timestamped line per record, whatever the record holds."""

import logging
import os
import time
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

from sandhost.util.text import one_line

log = logging.getLogger("sandhost")


class _Labelled(logging.LoggerAdapter[logging.Logger]):
    def process(self, msg: Any, kwargs: MutableMapping[str, Any]) -> tuple[str, MutableMapping[str, Any]]:
        assert self.extra
        return f"[{self.extra['label']}] {msg}", kwargs


Log = logging.Logger | _Labelled


def labelled(label: str) -> Log:
    """The log, with `label` at the start of each line."""
    return _Labelled(log, {"label": label})


class _OneLine(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        moment = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(record.created))
        return one_line(f"{moment}.{int(record.msecs):03}Z {record.levelname:<7} {super().format(record)}")


def log_to_stderr() -> None:
    _log_to(logging.StreamHandler())


def log_to_file(path: Path) -> None:
    from logging.handlers import RotatingFileHandler

    _log_to(RotatingFileHandler(path, maxBytes=5 << 20, backupCount=1, encoding="utf-8"))


def _log_to(handler: logging.Handler) -> None:
    handler.setFormatter(_OneLine())
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    verbose = os.environ.get("DEBUG", "").lower() not in ("", "0", "false")
    log.setLevel(logging.DEBUG if verbose else logging.INFO)
