"""The bundled policies declare their settings, and the manual says the same."""

import json
import re
from pathlib import Path

import pytest

from sandhost.library.agents import settings_files, settings_folders
from sandhost.resources import BUNDLED_POLICIES
from tests.guards.calls import BUNDLED, configured, file_tool, wrong
from tests.support.events import shell

DOCS = Path(__file__).parents[2] / "docs"
MANUAL = "".join(page.read_text() for page in sorted(DOCS.glob("*.md")))


async def test_the_manual_has_each_declared_setting(home, open_host):
    (home.policies / "lib").mkdir(parents=True, exist_ok=True)
    for source in BUNDLED_POLICIES.rglob("*.lua"):
        copy = home.policies / "lib" / str(source.relative_to(BUNDLED_POLICIES)).removeprefix("lib/")
        copy.parent.mkdir(exist_ok=True)
        copy.write_text(source.read_text())
    lines = (f'ctx.notify("info", require("sandhost.json").encode(require("{name}").settings))' for name in BUNDLED)
    home.policy("declared", "\n".join(lines))
    messages = (await (await open_host()).decide(shell())).messages
    declared = {name: json.loads(message.text) for name, message in zip(BUNDLED, messages, strict=True)}

    rows = re.findall(r"^\| `([\w-]+)` \| `(\w+)` \| (\w+) \| (?:`(.*?)` )?\| (.*) \|$", MANUAL, re.MULTILINE)
    assert {row[:2]: (row[2], json.loads(row[3] or "null"), row[4]) for row in rows} == {
        (name, key): (setting["type"], setting.get("default"), setting["description"])
        for name, settings in declared.items()
        for key, setting in settings.items()
    }
    groups = re.findall(
        r"^\| `(\w+)` \|",
        (DOCS / "shell-guard.md").read_text().partition("| Group |")[2].split("\n\n")[0],
        re.MULTILINE,
    )
    assert groups == declared["shell-guard"]["skip"]["choices"]


@pytest.mark.parametrize(
    ("policy", "config", "hint"),
    [
        ("protect-files", {"protected": ["a"]}, '"protect"'),
        ("shell-guard", {"alow": ["a"]}, '"allow"'),
        ("shell-guard", {"skip": ["gti"]}, '"git"'),
        ("shell-guard", {"allow": "git restore"}, '["git restore"]'),
        ("stats", {"stray": 1}, '"stray"'),
    ],
)
async def test_a_mistake_is_named(home, open_host, policy, config, hint):
    (problem,) = (await configured(home, open_host, policy, **config)).problems
    assert hint in problem


async def test_every_file_that_can_switch_a_hook_off_is_kept(open_host):
    files = [re.sub(r"\{(\w+).*?\}", r"\1", glob).replace("**", "a").replace("*", "a") for glob in settings_files()]
    changes = [file_tool("edit", file) for file in [".github/copilot/settings.json", *files]]
    changes += [f"mv '{folder}' old" for folder in settings_folders()]
    changes += ["sed -i s/a/b/ .claude/*.json", "rm ~/.codex/*", "rm -r .cl*"]
    others = ["cat .github/copilot/settings.json", "touch .github/workflows/ci.yml", "sed -i s/a/b/ .vscode/*.json"]
    assert await wrong(await open_host(["protect-files"]), {"block": changes, "continue": others}) == []
