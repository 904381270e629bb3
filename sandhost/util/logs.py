"""The diagnostic log: one timestamped line per record, whatever the record holds, with secrets masked."""

import contextlib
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
        return one_line(f"{moment}.{int(record.msecs):03}Z {record.levelname:<7} {_masked(super().format(record))}")


def _masked(text: str) -> str:
    # Not at the top, as `doctor` must work with a package missing.
    from sandhost.detection import mask_secrets

    return mask_secrets(text)


def _mask_again(path: Path) -> None:
    """In place, so that the old bytes are gone."""
    with contextlib.suppress(FileNotFoundError), path.open("r+b") as file:
        parts = [b"".join(lines).decode(errors="replace") for lines in iter(lambda: file.readlines(1 << 16), [])]
        if (safe := list(map(_masked, parts))) != parts:
            file.seek(0)
            file.write("".join(safe).encode())
            file.truncate()


def log_to_stderr() -> None:
    _log_to(logging.StreamHandler())


def log_to_file(path: Path) -> None:
    from logging.handlers import RotatingFileHandler

    # Without this file, the lines are an earlier sandhost's, which masked nothing.
    mark = path.with_name(f".{path.name}.masked")
    with contextlib.suppress(OSError):
        if not mark.exists():
            _mask_again(path)
            _mask_again(Path(f"{path}.1"))
            mark.touch()
    _log_to(RotatingFileHandler(path, maxBytes=5 << 20, backupCount=1, encoding="utf-8"))


def _log_to(handler: logging.Handler) -> None:
    handler.setFormatter(_OneLine())
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    verbose = os.environ.get("DEBUG", "").lower() not in ("", "0", "false")
    log.setLevel(logging.DEBUG if verbose else logging.INFO)
