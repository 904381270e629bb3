import re
import shlex
import shutil
import subprocess
import sys
import tomllib

import msgspec
import pytest

from sandhost.config.parse import parse_config
from sandhost.config.schema import Limits
from sandhost.model.catalogue import HOOKS
from sandhost.resources import BUNDLED_POLICIES
from tests.support.events import kinds, prompt, shell
from tests.support.home import ROOT, SANDHOST, sandhost

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
HAVE_OWN_TESTS = ("recipes.md", "tutorial.md")


def snippets(language):
    pattern = re.compile(rf"```{language}\n(.*?)```", re.DOTALL)
    pages = [page for page in PAGES if page.name not in HAVE_OWN_TESTS]
    return [pytest.param(code, id=page.name) for page in pages for code in pattern.findall(page.read_text())]


@pytest.mark.parametrize("source", snippets("lua") + snippets("starlark"))
async def test_policy_examples_run(source, home, open_host):
    if source.startswith("-- shell-guard.test.lua"):
        shutil.copytree(BUNDLED_POLICIES, home.user, dirs_exist_ok=True)
        (home.user / "shell-guard.test.lua").write_text(source)
        assert sandhost("test", home.user / "shell-guard.lua").returncode == 0
        return
    host = await open_host(
        [home.write("example", source, ".star" if "def " in source else ".lua")],
        allow=["approve", "transform", "context", "emit"],
    )
    assert host.problems == []
    for event in (shell("ls"), shell("git push --force"), shell("npm install"), prompt()):
        assert kinds(await host.decide(event)) == []


@pytest.mark.parametrize("source", snippets("python"))
def test_python_examples_print_what_they_show(source, home):
    (home.user / "example.py").write_text(source)
    done = subprocess.run([sys.executable, "example.py"], cwd=home.user, capture_output=True, text=True)
    assert (done.stderr, done.stdout.splitlines()) == ("", re.findall(r"print\(.*# (.*)", source))


@pytest.mark.parametrize("text", snippets("toml"))
def test_config_examples_are_valid(text):
    assert parse_config(text, "example").policies.keys() == tomllib.loads(text).get("policies", {}).keys()


@pytest.mark.parametrize("session", snippets("console"))
def test_console_examples_print_what_they_show(session):
    *command, shown = session.removeprefix("$ ").splitlines()
    script = f'sandhost() {{ {shlex.join(SANDHOST)} "$@"; }}\n' + "\n".join(command)
    assert subprocess.run(["sh", "-c", script], cwd=ROOT, capture_output=True, text=True).stdout == shown + "\n"


@pytest.mark.parametrize("script", snippets("sh"))
def test_the_sandhost_commands_in_examples_work(script):
    for words in (shlex.split(line, comments=True) for line in script.splitlines()):
        if words[0] == "sandhost":
            done = sandhost(*words[1:])
            assert done.stdout.startswith("block") if words[1] == "check" else done.returncode == 0
        else:
            assert words[0] in ("make", "pip", "hydra")


def test_the_hook_reference_is_the_catalogue():
    def code(words):
        return ", ".join(f"`{word}`" for word in words if word)

    rows = [
        f"| `{hook.name}` | {hook.summary} | {code([*hook.fields.split(', '), hook.view])} | {code(hook.returns)} |"
        for hook in HOOKS.values()
    ]
    assert "\n".join(rows) in (ROOT / "docs/hooks.md").read_text(), "\n".join(rows)


def test_the_documented_limits_are_the_defaults():
    documented = re.findall(r"^\| `(\w+)` \| (\d+) \|", (ROOT / "docs/configuration.md").read_text(), re.MULTILINE)
    assert {key: int(value) for key, value in documented} == msgspec.structs.asdict(Limits())


def test_links_lead_somewhere():
    def exists(path, anchor):
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor and path.exists() else ()
        anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
        return anchor in anchors if anchor else path.exists()

    pattern = re.compile(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)")
    links = [(page, *link) for page in PAGES for link in pattern.findall(page.read_text())]
    assert links
    assert [(page.name, to, at) for page, to, at in links if not exists(page.parent / (to or page.name), at)] == []
