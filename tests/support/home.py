import json
import os
import subprocess
import sys
import time
from pathlib import Path

import tomlkit

ROOT = Path(__file__).parents[2]
SANDHOST = [sys.executable, "-P", "-m", "sandhost"]


def lua_policy(hooks, permissions=(), top="", setup=None):
    """`hooks` maps a hook to its body; a plain string is the body of `tool:permission`. Bodies start on line 2."""
    if isinstance(hooks, str):
        hooks = {"tool:permission": hooks}
    members = "".join(f'["{name}"] = function(event, ctx)\n{body}\nend,' for name, body in hooks.items())
    asked = ", ".join(map(json.dumps, permissions))
    setup_member = "" if setup is None else f"setup = function(ctx) {setup} end,"
    return f"{top} return {{ permissions = {{ {asked} }}, hooks = {{ {members} }}, {setup_member} }}\n"


class UserHome:
    def __init__(self, folder):
        self.user = folder / "user"
        self.root = folder / "sandhost"
        self.policies = self.root / "policies"
        self.policies.mkdir(parents=True)
        self.user.mkdir()
        self.config = {}

    def write(self, name, source, suffix=".lua"):
        path = self.policies / f"{name}{suffix}"
        self.save(path, source if isinstance(source, bytes) else source.encode())
        return path

    def save(self, path, data):
        """By rename, and with an earlier mtime, so that no host waits for the rest of it."""
        draft = self.root / "draft"
        draft.write_bytes(data)
        os.utime(draft, (time.time() - 1,) * 2)
        draft.replace(path)

    def policy(self, name, hooks, permissions=(), top="", setup=None, **settings):
        """Writes a policy. It is granted what it asks for, unless `grants` says otherwise."""
        if permissions:
            settings.setdefault("grants", list(permissions))
        if settings:
            self.configure(policies=self.config.get("policies", {}) | {name: settings})
        return self.write(name, lua_policy(hooks, permissions, top, setup))

    def configure(self, **tables):
        self.config |= tables
        self.save(self.root / "config.toml", tomlkit.dumps(self.config).encode())


def sandhost(*arguments, stdin="", program=SANDHOST, **options):
    done = subprocess.run(
        [*program, *map(str, arguments)],
        input=stdin if isinstance(stdin, bytes) else stdin.encode(),
        capture_output=True,
        timeout=100,
        **options,
    )
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in done.stderr
    return done
