"""The diagnostic log: one timestamped line per record, whatever the record holds."""

import logging
import os
import time
from pathlib import Path

from sandhost.text import one_line

log = logging.getLogger("sandhost")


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
