import json
import sys

import pytest

from sandhost.config.parse import read_config
from sandhost.model.catalogue import HOOKS
from tests.support.home import lua_policy, sandhost


@pytest.mark.parametrize(
    "config",
    [
        "# mine\n[limits]\ncpu_ms = 100 # quick\n",
        "# mine\n[policies.p.config]\na = 1\n\n[limits]\ncpu_ms = 100\n\n[policies.q]\nmode = 'audit'\n",
        "policies = { p = { mode = 'enforce' } } # mine\n",
        "policies.p.mode = 'enforce' # mine\n",
        "\ufeff# mine\r\n[policies.p]\r\ngrants = [\r\n]\r\n",
    ],
)
def test_grant_revoke_and_disable_keep_the_rest_of_the_file(home, config):
    home.write("p", lua_policy("", ["approve"]))
    path = home.root / "config.toml"
    path.write_bytes(config.encode())
    for command in ("grant p approve emit approve", "revoke p approve", "disable p log-edits"):
        assert sandhost(*command.split()).returncode == 0
    policies = read_config(path).policies
    assert (policies["p"].grants, policies["p"].enabled, policies["log-edits"].enabled) == (("emit",), False, False)
    assert "# mine" in path.read_text()


def test_a_policy_holds_what_it_asks_for_and_is_granted(home):
    home.write("p", lua_policy("", ["approve", "fetch:https://a.test/api/"]))
    for command in ("grant p emit", "grant p fetch:https://a.test/", "enable log-edits"):
        assert sandhost(*command.split()).returncode == 0
    policies = {policy["name"]: policy for policy in json.loads(sandhost("list", "--json").stdout)}
    assert (policies["p"]["holds"], policies["p"]["lacks"]) == (["explain", "fetch:https://a.test/api/"], ["approve"])
    assert (policies["log-edits"]["enabled"], policies["budget"]["enabled"]) == (True, False)


def test_list_says_what_is_wrong(home):
    home.write("broken", "return {")
    home.write("needy", lua_policy("", ["approve"]))
    assert sandhost("disable", "needy").returncode == sandhost("enable", "needy").returncode == 0
    shown = sandhost("list").stdout
    assert "BROKEN" in shown
    assert "broken.lua:1:" in shown
    assert "sandhost grant needy approve" in shown
    assert (home.root / "config.toml").stat().st_mode & 0o077 == 0


def test_mistakes_change_nothing(home):
    home.write("mine", lua_policy(""))
    for command, cause in (
        ("enable mien", 'did you mean "mine"'),
        ("grant mine approve aprove", 'did you mean "approve"'),
        ("grant mine fetch:example.com", "must start with https://"),
        ("grant mine rpc:hydra-acp/transformer/initialize", "cannot be granted"),
        ("revoke mine approve", 'has no grant "approve"'),
    ):
        done = sandhost(*command.split())
        assert (done.returncode, cause in done.stderr) == (1, True), command
    assert not (home.root / "config.toml").exists()


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("\n[policies", "2: Expected ']'"),
        ("[limit]", '1: unknown key "limit"; did you mean "limits"?'),
        ("[limits]\ncpu_ms = 0", "2: Expected `float` > 0.0 (in limits.cpu_ms)"),
        ("[policies.a]\ngrants = []\n[policies.b]\ngrant = []", '4: unknown key "grant"; did you mean "grants"?'),
        ("[policies.a]\ngrants = ['x']", '2: unknown permission "x"'),
        ("[policies.a]\n\non_fault = 'allow'", "3: Invalid enum value 'allow' (in policies.a.on_fault)"),
        ("policies = 1", '1: "policies" must be a table'),
    ],
)
def test_a_bad_config_is_explained_and_left_alone(home, config, message):
    path = home.root / "config.toml"
    path.write_text(config)
    done = sandhost("enable", "log-edits")
    assert (done.returncode, path.read_text()) == (1, config)
    assert f"{path}:{message}" in done.stderr


def test_hooks_lists_the_catalogue():
    shown = sandhost("hooks").stdout
    assert all(name in shown for name in (*HOOKS, "permission:pre"))


def test_install_hydra_adds_itself_and_nothing_else(home):
    path = home.user / ".hydra-acp" / "config.json"
    path.parent.mkdir()
    before = {"daemon": {"port": 1}, "transformers": {"other": {}}, "defaultTransformers": ["other"]}
    original = json.dumps(before, indent=4) + "\n"
    path.write_text(original)
    for _ in range(2):
        assert sandhost("install", "hydra").returncode == 0
        after = json.loads(path.read_text())
        assert after["defaultTransformers"] == ["sandhost", "other"]
        assert after["transformers"]["sandhost"]["command"][0] == sys.executable
    for _ in range(2):
        assert sandhost("uninstall", "hydra").returncode == 0
        assert path.read_text() == original


@pytest.mark.parametrize("text", ["{ // note\n}", "[]", '{"transformers": []}', '{"a": 1, "a": 2}'])
def test_install_leaves_a_file_that_it_does_not_understand(home, text):
    path = home.user / ".hydra-acp" / "config.json"
    path.parent.mkdir()
    path.write_text(text)
    done = sandhost("install", "hydra")
    assert (done.returncode, path.read_text(), "left as it is" in done.stderr) == (1, text, True)


def test_what_has_no_effect_says_so(home):
    assert "no active policy" in sandhost("check", "rm -rf /").stdout
    home.policy("quiet", "", ["fetch:https://api.test/v1/"], grants=[])
    assert "no policy objects" in sandhost("check", "rm -rf /").stdout
    assert "No decisions" in sandhost("log").stderr
    assert '"approve" only once it asks' in sandhost("grant", "quiet", "approve").stderr
    assert sandhost("grant", "quiet", "fetch:https://api.test/", "explain").stderr == ""
