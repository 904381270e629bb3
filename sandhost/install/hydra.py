"""Registers sandhost in the daemon's `config.json`. Standard library only."""

import os
import sys
from pathlib import Path

from sandhost.library.agents import LAYOUTS
from sandhost.util.jsonfile import LENIENT, STRICT, dig, edit_json, member

NAME = "sandhost"


def config_path() -> Path:
    layout = LAYOUTS["hydra"]
    return layout.locate(layout.user_hooks[0])


def install() -> bool:
    """Returns whether the file changed."""
    with edit_json(config_path(), STRICT) as file:
        entry = member(member(file.document, "transformers", dict), NAME, dict)
        # -P: the daemon's working folder must not be searched for modules.
        entry.update(command=[sys.executable, "-P", "-m", "sandhost"], enabled=True)
        if home := os.environ.get("SANDHOST_HOME"):
            member(entry, "env", dict)["SANDHOST_HOME"] = str(Path(home).expanduser().absolute())
        elif dig(entry, "env", "SANDHOST_HOME"):
            del entry["env"]["SANDHOST_HOME"]
        defaults = member(file.document, "defaultTransformers", list)
        if NAME not in defaults:
            # First, so that no other transformer approves a call before the guards have seen it.
            defaults.insert(0, NAME)
    return file.changed


def uninstall() -> bool:
    with edit_json(config_path(), LENIENT) as file:
        document = file.document
        if NAME in member(dict(document), "transformers", dict):
            del document["transformers"][NAME]
            if not document["transformers"]:
                del document["transformers"]
        if NAME in member(dict(document), "defaultTransformers", list):
            document["defaultTransformers"] = [name for name in document["defaultTransformers"] if name != NAME]
            if not document["defaultTransformers"]:
                del document["defaultTransformers"]
    return file.changed
