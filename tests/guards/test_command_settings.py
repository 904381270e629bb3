"""A command in a setting is matched by what it means, not by how its flags are written."""

import pytest

from tests.guards.calls import configured, verdict, wrong

ALLOWED = {
    "git branch -D": (
        ["git branch --delete --force x", "git branch -d -f x", "git branch x -D", "git branch -fd x"],
        ["git branch -D x > ~/.bashrc", "git branch -D x; git reset --hard", "./git branch -D x"],
    ),
    "rm -rf data *": (
        ["rm -fr data", "rm -R --force data", "rm data -rfv", "rm -rf -- data"],
        ["rm -r data", "rm -rf a"],
    ),
    "git push -f": (["git push origin main --force"], ["git push --force-with-lease origin main"]),
    "git push --force-with-lease": (["git push origin main --force-with-lease"], ["git push -f", "git push --force"]),
    "kubectl delete --namespace=dev": (["kubectl -n dev delete ns a"], ["kubectl delete ns dev -n prod"]),
    "heroku pg:reset --app trial": (["heroku pg:reset --app=trial"], ["heroku pg:reset --app shop trial"]),
    "psql -c 'DROP TABLE a'": (['psql --command="DROP TABLE a"'], ["psql -c 'DROP TABLE b'"]),
    "psql -c DROP TABLE c": (["psql -c 'DROP TABLE c'"], []),
    "rm -r ~/renders": (["rm ~/renders -R"], ["rm -r ~"]),
    "echo": (["echo a"], ["echo > src/main.py", "echo $(rm -r src)"]),
}
APPROVED = {
    "npm test": (
        ["npm 'test'"],
        ["./npm test", "npm test -- -u", "npm --prefix=x test", "sudo npm test", "A=1 npm test"],
    ),
    "cargo test *": (
        ["cargo test", "cargo test a --lib"],
        ["cargo --config=x test", "cargo -Z test run", "cargo tests"],
    ),
    "git fetch *": (["git fetch -p"], ["git -c core.pager=x fetch", "git --exec-path=x fetch", "git -C .. fetch"]),
    "git branch -d *": (["git branch a --delete"], ["git branch -D a", "git branch -df a"]),
    "git clean -fd": (["git clean -d --force"], ["git clean -ffd", "git clean -fdx"]),
    "pytest -x -q": (["pytest -q -x", "pytest -xq"], ["pytest -x", "pytest -xq a"]),
    "make --jobs=2 all": (["make all --jobs 2"], ["make --jobs=3 all"]),
    "copy --from a --to b": (["copy --to b --from a"], ["copy --to a --from b"]),
    "lua -v *": (["lua -v a.lua"], ["lua a.lua -v"]),
    "bash -n *": (["bash -n a.sh"], ["bash a.sh -n", "bash -x a.sh -n"]),
}


async def test_shell_guard_allows_by_beginnings(home, open_host):
    for entry, (passes, stopped) in ALLOWED.items():
        host = await configured(home, open_host, "shell-guard", allow=[entry])
        assert [line for line in passes + stopped if await verdict(host, line) == "continue"] == passes
        await host.close()


async def test_auto_approve_is_exact_up_to_a_star(home, open_host):
    host = await configured(home, open_host, "auto-approve", commands=list(APPROVED))
    approved, others = ([line for lines in APPROVED.values() for line in lines[side]] for side in (0, 1))
    assert await wrong(host, {"approve": approved, "continue": others}) == []


@pytest.mark.parametrize("entry", ["", "*", "'"])
async def test_an_entry_with_no_program_allows_nothing(home, open_host, entry):
    assert await verdict(await configured(home, open_host, "shell-guard", allow=[entry]), "rm -r src") == "block"
