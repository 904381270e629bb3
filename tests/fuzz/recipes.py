"""A Makefile, a justfile or a package's scripts, which are never run.

Nothing else in the file hides a target's delete, and CRLF changes nothing.
"""

import json

from sandhost.library import shell
from tests.fuzz.shell import CANARY, check_sees_the_delete
from tests.fuzz.texts import mutator, text_of
from tests.guards.calls import HOME, ROOT

SEEDS = [
    b"OUT ?= build\nOUT += dist # both\n.PHONY: all clean\nall: clean a.o\n\t@cc -o $@ \\\n\t  $(wildcard *.c)\n",
    b"export A := $(shell ls)\nB != ls\noverride C = ${A} $$B\nclean:: ; -$(RM) -r $(C)\n\t+$(MAKE) -C $(CURDIR) all\n",
    b".DEFAULT_GOAL = all\nifdef CI\nall: %.o | out\n\tcd $(HOME) && rm *.o\nelse\ninclude more.mk\nendif\n",
    b"define STEP\nrm -f $(1)\nendef\nall: OUT = tmp\nall:\n\t$(call STEP,$(OUT))\n",
    b'set shell := ["sh", "-c"]\nout := "build"\n@all target="a": clean\n    rm -rf {{out}} {{ a + b }} $HOME\n',
    b'{"scripts": {"preall": "npm run clean", "all": "tsc -p .", "postall": ["rm -rf dist"], "prepare": "husky"}}',
]
mutate = mutator(SEEDS)


def _parse(line, text):
    script = shell.parse(line, ROOT, HOME, ROOT)["commands"][0]["script"]
    return shell.parse_script(script, script["paths"][0], text, HOME, ROOT)


def check(data):
    text, delete = text_of(data).replace("\r", ""), f"rm -rf {CANARY}"
    runner = ("make", "just", "npm run")[len(data) % 3]
    assert _parse(f"{runner} all", text) == _parse(f"{runner} all", text.replace("\n", "\r\n"))
    if runner == "npm run":
        text = json.dumps({"scripts": {"precanary": text, "canary": text, "postcanary": delete}})
    else:
        text += f"\n\n\ncanary: all\n\t{delete}\n"
    check_sees_the_delete(_parse(f"{runner} canary", text))
