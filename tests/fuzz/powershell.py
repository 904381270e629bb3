"""As for the shell, whether the script comes by itself or encoded for `pwsh`. It is never run."""

import base64

from sandhost.library import shell
from tests.fuzz.shell import CANARY, check_sees_the_delete
from tests.fuzz.texts import mutator, text_of
from tests.guards.calls import HOME, ROOT
from tests.guards.test_powershell import ASK, BLOCK, PASS

SEEDS = [script.encode() for script in (*BLOCK, *ASK, *PASS)]
mutate = mutator(SEEDS)


def check(data):
    script = f"Remove-Item -Recurse {CANARY}\n{text_of(data)}"
    if len(data) % 4:
        check_sees_the_delete(shell.parse(script, ROOT, HOME, ROOT, "powershell"))
    else:
        encoded = base64.b64encode(script.encode("utf-16-le")).decode()
        check_sees_the_delete(shell.parse(f"pwsh -EncodedCommand {encoded}", ROOT, HOME))
