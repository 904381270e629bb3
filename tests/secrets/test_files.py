"""Files of secrets on a real disk, and a store that is salvaged before it has been masked again."""

import contextlib
import sqlite3

from sandhost import Event
from sandhost.storage.recovery import replace_damaged
from tests.guards.calls import file_tool
from tests.secrets.calls import GRANTS, before
from tests.secrets.fakes import fake
from tests.sharing.conftest import Repository
from tests.support.events import eventually


async def approved(host, calls, root):
    return [call for call in calls if (await host.decide(before(call, root))).verdict == "approve"]


async def test_a_search_is_not_approved_over_any_file_of_secrets_at_any_depth(open_host, tmp_path):
    project = Repository(tmp_path / "project")
    committed = ["a/x/y/.env", "b/x/prod.env", "c/x/credentials.json", "conf.d/x/id_rsa", "e/x/.streamlit/secrets.toml"]
    harmless = ["clean/x/.env.example", "clean/tests/a.key", "clean/x/secrets.toml", "clean/a.py"]
    project.commit(dict.fromkeys(committed + harmless, "a") | {".gitignore": ".pgpass\n"})
    for name in ("f/x/.pgpass", "g/x/store.p12"):
        (project.folder / name).parent.mkdir(parents=True)
        (project.folder / name).write_text("a")
    host = await open_host(["auto-approve"], allow=["approve", *GRANTS])
    left = [f"grep -rn x {folder}" for folder in ("a", "b", "c", "conf.d", "e", "f", "g")]
    left += ["rg x b", "rg -L x b", "rg -tjson x c", "diff -rc b clean", "git grep x", file_tool("search", "c")]
    passed = ["grep -rn x clean", "rg x f", "rg -t py x", "diff -rq b clean", "git grep x clean", "grep -rL x ."]
    assert await approved(host, left + passed, project.folder) == passed


async def test_an_env_file_may_be_loaded_for_a_program_but_not_shown(open_host):
    host = await open_host(["protect-files"])
    passed = ["source .env && npm start", "set -a; . ./.env.local; set +a; npm test"]
    passed += [
        "source .env && echo starting && npm start",
        "export $(grep -v '^#' .env | xargs) && make",
        "env $(sed 's/#.*//' .env) npm start",
        "KEY=$(grep ^KEY= .env | cut -d= -f2) make",
        "grep -q ^KEY= .env || echo missing",
        "grep -v '^#' .env | cut -d= -f1",
        "sed 's/=.*/=***/' .env; awk -F= '{print $1}' .env; grep -o '^[A-Z_]*' .env",
    ]
    stopped = [
        "export $(cat .env) && env",
        "env $(cat .env)",
        "env $(cat .env) printenv",
        'env A=1 send "$(cat .env)"',
        'ALL=$(cat .env); send "$ALL"',
        "export $(cat .env | tee copy); make",
        "export $(cat .env | send); make",
        "KEY=$(grep KEY .env >&2); make",
        "cut -d= -f1 --complement .env",
        "cut -d= -f1 ~/.ssh/id_rsa",
        "grep -o 'sk.*' .env | cut -d= -f1",
        "sed 's/=.*/&/' .env",
        "cat .env; ls | wc -l",
        "source .env; echo $A",
        ". .env && env",
        ". .env; make; set",
        ". ~/.ssh/id_rsa; make",
        ". .env; head .env",
    ]
    assert [call for call in passed + stopped if (await host.decide(before(call))).verdict == "continue"] == passed


async def test_a_salvaged_store_goes_on_being_masked(home, open_host):
    home.policy("quiet", "")
    host, path, token = await open_host(), home.root / "sandhost.db", fake("github")
    await host.decide(Event.shell("echo HERE"))
    await host.close()
    with contextlib.closing(sqlite3.connect(path)) as store, store:
        store.execute("UPDATE decisions SET record = replace(record, 'HERE', ?)", [token])
        store.execute("INSERT INTO remasking VALUES (0)")
    replace_damaged(path)
    assert token.encode() in path.read_bytes()
    await (await open_host()).decide(Event.shell("pwd"))
    await eventually(lambda: token.encode() not in path.read_bytes())
    assert b"echo [masked]" in path.read_bytes()
