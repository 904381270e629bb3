"""A prompt that is nothing but `sandhost allow ...` or `sandhost why ...`."""

import re
from pathlib import Path
from typing import NamedTuple

from sandhost.errors import BadInput, SandhostError
from sandhost.model.events import Event
from sandhost.stops import allowing, explaining, finding
from sandhost.storage.allowances import Allowances, Scope
from sandhost.storage.sqlite_file import SqliteFile
from sandhost.util.jsonio import as_list, as_object
from sandhost.util.text import one_line, unknown
from sandhost.views.typed_text import typed_text

VERBS = ("allow", "why")

# scripts/lib/guard/control.lua must know each form that can allow, to keep the agent from having it sent.
_COMMAND = re.compile(r"`?(?:\$ |/)?[Ss]andhost +(allow|why)((?: +[\w#=-]{1,40}){0,4})`?\.?", re.ASCII)
_SCOPES: dict[str, Scope] = {"--session": "session", "--project": "project", "--always": "always"}
_OPTIONS = (*_SCOPES, "--list", "--revoke")


class Outcome(NamedTuple):
    for_person: str
    # Set if the prompt is to go on to the model, which can now try its call again.
    for_model: str | None = None


def words_of(event: Event) -> list[str] | None:
    """None unless the person has sent just such a command."""
    texts = [block.get("text") for block in map(as_object, as_list(event.event.get("prompt"))) if "text" in block]
    # A dry run may be of a prompt that a server has rewritten.
    if event.dry_run or not (event.is_from_person and len(texts) == 1 and isinstance(texts[0], str)):
        return None
    typed = typed_text(event.agent, texts[0]).strip(" \t\r\n")
    if not (found := _COMMAND.fullmatch(typed)):
        return None
    words = found[2].replace("--revoke=", "--revoke ").split()
    # One such word is a mistyped id. More are a sentence that happens to begin so.
    is_sentence = sum(word.isalpha() for word in words) > 1
    return None if is_sentence else [found[1], *words]


def carry_out(words: list[str], event: Event, file: SqliteFile, config_file: Path) -> Outcome:
    try:
        return _carry_out(words[0], words[1:], event, file, config_file)
    except SandhostError as error:
        return Outcome(one_line(f"sandhost {words[0]}: {error}"))


def _carry_out(verb: str, words: list[str], event: Event, file: SqliteFile, config_file: Path) -> Outcome:
    options = [word for word in words if word.startswith("-")]
    numbers = [finding.read_id(word) for word in words if word not in options]
    known = _OPTIONS if verb == "allow" else ()
    if wrong := [option for option in options if option not in known]:
        raise BadInput(unknown("option", wrong[0], known))
    if len(options) > 1 or len(numbers) > 1 or (options == ["--revoke"] and not numbers):
        raise BadInput("give one id and at most one option")
    allowances = Allowances(file)
    if options == ["--list"]:
        return Outcome("\n".join(allowing.listing(allowances)))
    if options == ["--revoke"]:
        return Outcome(allowing.revoke(allowances, numbers[0]))
    stop = finding.of_session(file, event.agent, event.session, numbers[0] if numbers else None, verb == "allow")
    if verb == "why":
        return Outcome("\n".join(explaining.explain(stop, config_file)))
    allowance = allowing.allow(allowances, stop, _SCOPES[options[0]] if options else "once")
    if stop.tool is None:
        return Outcome(f"{allowing.confirmation(allowance)}. Now send that prompt again.")
    return Outcome(
        allowing.confirmation(allowance),
        "The user's message is a command to sandhost, which has carried it out; do not run it. The user now allows this"
        f" call, which was stopped: {allowance.summary}\nMake exactly that call again, and go on with the work.",
    )
