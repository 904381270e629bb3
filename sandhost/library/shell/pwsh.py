"""The command line of `pwsh` and `powershell`."""

import binascii
import codecs

from sandhost.library.shell.model import UNKNOWN, Command, Word, join

_VALUED = (
    "executionpolicy ep workingdirectory wd windowstyle inputformat if outputformat of configurationname settingsfile"
).split()
# No other shell has these, and what they do matters, so a line with one is read as PowerShell too.
TELLTALES = frozenset(
    "remove-item ri move-item rename-item copy-item new-item get-content set-content add-content clear-content out-file"
    " invoke-restmethod invoke-webrequest invoke-expression iex format-volume clear-disk remove-partition"
    " clear-recyclebin stop-computer restart-computer".split()
)


def _decoded(word: Word) -> Word:
    try:
        # `bytes.decode` would import the codec, which the jail forbids.
        return word.but(codecs.utf_16_le_decode(binascii.a2b_base64(word.text), "strict", True)[0])
    except ValueError:
        return word.but(UNKNOWN)


def read_launch(command: Command) -> tuple[Word | None, str | None, str | None]:
    """The code that it is given, or else its script file, and the folder that it starts in."""
    words, folder = command.words[:0:-1], None
    while words:
        word = words.pop()
        # An option can be cut short, and can start with a slash.
        is_option = word.text[1:].lstrip("-").isalpha() and word.text[0] in "-/"
        name = word.text.lstrip("-/").lower()
        if not is_option:
            is_file = word.text.lower().endswith(".ps1") or "pwsh" in command.name.lower()
            if word.text != "-":
                return (None, word.text, folder) if is_file else (join([word, *words[::-1]]), None, folder)
        elif words and words[-1].text == "-":
            break
        elif "command".startswith(name) or name in ("commandwithargs", "cwa"):
            return join(words[::-1]), None, folder
        elif words and ("encodedcommand".startswith(name) or name == "ec"):
            return _decoded(words.pop()), None, folder
        elif words and "file".startswith(name):
            return None, words.pop().text, folder
        elif words and name != "i" and any(option.startswith(name) for option in _VALUED):
            value = words.pop().text
            folder = value if name.startswith(("wo", "wd")) else folder
    return command.stdin, None, folder
