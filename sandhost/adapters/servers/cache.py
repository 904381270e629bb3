"""The last word of a server, kept across restarts: its profile, or that the token is revoked."""

import contextlib
import hmac
from pathlib import Path

import msgspec

from sandhost.adapters.servers.protocol import Profile
from sandhost.errors import BadInput
from sandhost.util import jsonio
from sandhost.util.files import read_text, replace_text, stamp
from sandhost.util.logs import log

_MOST_BYTES = 256 << 20


class _Known(msgspec.Struct, omit_defaults=True):
    profile: Profile | None = None
    is_revoked: bool = False
    # The tenant and the user, which outlast the profile.
    owner: tuple[str, str] | None = None


class Cache:
    """One file, shared by the user's hosts. Its first line is a checksum, so a damaged one reads as empty."""

    def __init__(self, folder: Path, token: str) -> None:
        self._path = folder / "profile"
        self._key = token.encode()
        self._stamp: object = None
        self.known = _Known()
        self.refresh()

    def _checksum(self, text: str) -> bytes:
        return hmac.digest(self._key, text.encode(), "sha256").hex().encode()

    def refresh(self) -> None:
        """Takes up what another process has learned."""
        if (now := stamp(self._path)) == self._stamp:
            return
        self._stamp, self.known = now, _Known(is_revoked=self.known.is_revoked)
        with contextlib.suppress(BadInput, msgspec.DecodeError):
            checksum, _, text = read_text(self._path, _MOST_BYTES).partition("\n")
            if hmac.compare_digest(checksum.encode(), self._checksum(text)):
                self.known = msgspec.json.decode(text, type=_Known)

    def keep(self, profile: Profile) -> None:
        self._save(_Known(profile, owner=(profile.tenant, profile.user)))

    def forget_profile(self) -> None:
        self._save(msgspec.structs.replace(self.known, profile=None))

    def note_token(self, is_revoked: bool) -> None:
        if is_revoked != self.known.is_revoked:
            self._save(_Known(None, is_revoked, self.known.owner))

    def _save(self, known: _Known) -> None:
        if known == self.known:
            return
        self.known, text = known, jsonio.encode(known).decode()
        try:
            self._path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            replace_text(self._path, f"{self._checksum(text).decode()}\n{text}")
        except OSError as error:
            log.error("%s cannot be written: %s", self._path, error.strerror)
            # An outdated one could let through what the server now stops.
            with contextlib.suppress(OSError):
                self._path.unlink()
        self._stamp = stamp(self._path)
