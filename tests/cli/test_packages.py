"""With a package missing or broken, the way out still works."""

import json
import os
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

import platformdirs
import pytest

from tests.agents.calls import SHELL_CALLS, recorded, relay_command, send
from tests.agents.setups import failures
from tests.support.home import ROOT, sandhost

REQUIRED = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
PACKAGES = {re.match(r"[\w-]+", line)[0] for line in REQUIRED if sys.platform == "linux" or "linux" not in line}
MODULES = {
    name.lower().replace("_", "-"): module
    for module, names in packages_distributions().items()
    for name in names
    if module.isidentifier() and not module.startswith("_")
}


def without(packages, folder, source=None):
    """An environment in which the packages are missing, or have `source` for their code."""
    folder.mkdir()
    modules = [MODULES[package] for package in packages]
    if source is None:
        (folder / "sitecustomize.py").write_text(f"import sys; sys.modules.update(dict.fromkeys({modules}))")
    for module in modules if source is not None else ():
        (folder / f"{module}.py").write_text(source)
    return {name: value for name, value in os.environ.items() if name != "SANDHOST_HOME"} | {"PYTHONPATH": str(folder)}


@pytest.mark.parametrize(
    ("packages", "source"),
    [
        (PACKAGES, None),
        # Commands get further with click, and further again once they can find the home.
        (PACKAGES - {"click"}, None),
        (PACKAGES - {"click", "platformdirs"}, None),
        ({"pygit2"}, None),
        ({"click"}, ""),
        ({"msgspec"}, "def ("),
    ],
)
def test_doctor_names_each_package_and_uninstall_works(home, tmp_path, packages, source):
    broken = without(packages, tmp_path / "shadow", source)
    settings = home.user / ".gemini/settings.json"
    settings.parent.mkdir()
    settings.write_text(text := '{\n  "theme": "dark" // mine\n}\n')
    sandhost("install", "gemini", env=broken | {"PYTHONPATH": ""})
    servers = platformdirs.user_config_path("sandhost") / "servers.json"
    servers.write_text('{"gemini": {"url": "https://example.invalid", "token": "t"}}')

    lines = {line.split()[-1].rstrip("`"): line for line in failures(sandhost("doctor", env=broken))}
    assert lines.keys() == packages
    for package in packages if source is None else ():
        assert MODULES[package] in lines[package].partition("Error: ")[2].partition("; run")[0]
    assert sandhost("uninstall", "gemini", env=broken).returncode == 0
    assert (settings.read_text(), json.loads(servers.read_text())) == (text, {})


@pytest.mark.parametrize("package", ["click", "msgspec", "cbor2", "lupa", "tree-sitter"])
@pytest.mark.parametrize("command", ["list", "test secrets"])
def test_other_commands_give_one_line(tmp_path, package, command):
    done = sandhost(*command.split(), env=without([package], tmp_path / "shadow"))
    assert (done.returncode, done.stderr.count("\n"), f"reinstall {package}`" in done.stderr) == (1, 1, True)


def test_the_hook_command_still_refuses(tmp_path):
    assert sandhost("hook", "--agent", "claude", env=without(["click"], tmp_path / "shadow")).returncode == 2


def test_a_refusal_recommends_the_uninstall_that_removes_its_hook(home):
    (home.root / "run").touch()
    answer = send(relay_command(home, "claude", "PreToolUse", "project"), recorded(SHELL_CALLS["claude"]))
    assert "`sandhost uninstall claude --project`" in str(answer)
