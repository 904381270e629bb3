"""The `secrets` guard: what it stops before a call, and what it hides after."""

import pytest

from sandhost.model.results import REDACTED
from tests.guards.calls import configured, file_tool
from tests.secrets.calls import GRANTS, after, before, hidden, misjudged, read_by_model, rule, write
from tests.secrets.fakes import fake
from tests.sharing.conftest import Repository

TOKEN, SHAPELESS = fake("github"), fake("human")
PRINTS = [
    "gh auth token",
    "gh auth token && deploy",
    "cd a; echo $(gh auth token)",
    'T=$(gcloud auth print-access-token); echo "token: $T"',
    "gh auth token | base64",
    "gh auth token > /tmp/t && cat /tmp/t",
    "gh auth status --show-token",
    "acme auth token --host https://a.test",
    'echo "${SOME_API_KEY:-unset}"',
    "source .env && printf '%s\\n' \"$DB_PASSWORD\"",
    "cat <<EOF\n$GITHUB_TOKEN\nEOF",
    "printenv OPENAI_API_KEY",
    "env | grep TOKEN | cut -d= -f2",
    "vault kv get team/app",
    "kubectl get secret app -o yaml",
    "kubectl -n prod get secrets/app -o jsonpath='{.data.password}' | base64 -d",
    "aws --profile p secretsmanager get-secret-value --secret-id db",
    "aws ssm get-parameter --name /a --with-decryption",
    "az account get-access-token",
    "op read op://a/b/c",
    "security find-generic-password -s a -w",
    "sops -d secrets.enc.yaml",
    "gpg -d secrets.gpg",
    "python -c 'from os import environ; print(repr(environ[\"API_KEY\"]))'",
    "acme functions:secrets:access MAIL",
    "node -e 'console.log(`key: ${process.env.API_KEY}`)'",
    "acme config get dbPassword",
    "acme kv get app/api_token",
    "acme auth print-access-token",
    "acme run -- printenv API_KEY",
    "az acr login --expose-token --query accessToken",
    "node -p process.env.NPM_TOKEN",
    "perl -e 'print $ENV{API_KEY}'",
    "python -c 'import os; key = os.getenv(\"API_KEY\"); print(key)'",
    "python manage.py shell -c 'print(settings.SECRET_KEY)'",
    "ssh host 'bash -c \"vault kv get a\"'",
    "docker exec api printenv DB_PASSWORD",
    "python3 -c 'import os; print(os.environ[\"API_KEY\"])'",
    "node -e 'console.log(process.env.NPM_TOKEN)'",
    {"kind": "execute", "name": "PowerShell", "rawInput": {"command": "echo $env:API_KEY"}},
]
LISTS = [
    "env",
    "printenv | grep -i token",
    "env | sort | head -50",
    "export -p",
    "set",
    "docker inspect api",
    "docker compose config",
    "kubectl exec api -- env",
    "echo $DATABASE_URL",
    "python -c 'import os; print(os.environ)'",
]
USES = [
    "TOKEN=$(gh auth token) make deploy",
    "source .env && npm start",
    "export GH_TOKEN=$(gh auth token); gh pr list",
    'curl -H "Authorization: Bearer $(gcloud auth print-access-token)" https://a.test',
    "aws ecr get-login-password | docker login -u AWS --password-stdin r.test",
    'echo "$NPM_TOKEN" | npm-login --stdin',
    'echo "token=$NPM_TOKEN" >> ~/.config/tool',
    "gh auth token > /dev/null && echo ok",
    '[ -n "$API_KEY" ] && echo set; echo "${API_KEY:+set} ${#API_KEY} ${API_KEY:0:4}"',
    "echo $API_KEY | wc -c; echo '$API_KEY'",
    "for KEY in a b; do echo $KEY $MAX_TOKENS $SSH_AUTH_SOCK $PWD $TOKEN_FILE; done",
    "env FOO=1 make; set -e; export A=1; printenv PATH; env | grep -i proxy",
    "env | cut -d= -f1 | grep TOKEN; env | grep -c KEY; env | grep KEY | sed 's/=.*/=set/'",
    "gh auth status; kubectl get secrets; kubectl describe secret app; vault kv list team",
    "aws secretsmanager get-random-password; ./app token create",
    "acme config get token_url; kubectl get secret db_password; mkdir get-token; gpg -d a.gpg | tar x",
    "python -c 'import os; key = os.getenv(\"API_KEY\"); print(len(key), settings.MAX_TOKENS)'",
    "kubectl get secret app -o json | jq '.data | keys'",
    "docker inspect -f '{{.State.Status}}' api; docker compose config --services; docker network inspect n",
    "git commit -m 'run gh auth token; env'; grep -rn API_KEY src; grep -rl API_KEY .",
]


async def test_printing_a_credential_is_stopped_and_using_one_is_not(guard):
    assert await misjudged(guard, {"secrets.print": PRINTS, None: USES + LISTS}) == []


async def test_where_output_cannot_be_replaced_what_would_list_secrets_is_stopped(guard, open_host):
    expected = {"secrets.print": PRINTS, "secrets.list": LISTS, "secrets.search": ["grep -rn API_KEY ."], None: USES}
    assert await misjudged(guard, expected, can_redact=False) == []
    assert await misjudged(await open_host(["secrets"]), expected) == []


async def test_under_claude_a_listing_may_not_share_a_line_with_what_can_fail(guard):
    risky, safe = ["env; false", "env | grep KEY && make"], ["env", "cd a && env | grep KEY || echo none"]
    assert await misjudged(guard, {"secrets.list": risky, None: safe}, agent="claude") == []
    assert await misjudged(guard, {None: risky}, agent="codex") == []


async def test_secrets_go_from_output_and_the_rest_stays(guard):
    listing = f"HOME=/root\nSOME_API_KEY={SHAPELESS}\nMY_TOKEN=opensesame\nLANG=C\n"
    for call in ("env", "printenv | grep -i token", "docker inspect api"):
        assert await read_by_model(guard, listing, call) == hidden(listing, SHAPELESS, "opensesame")
    found = "./.env:1:API_KEY=abcxyz\n./a.py:3:key = os.environ['API_KEY']\n"
    assert await read_by_model(guard, found, "grep -rn API_KEY .") == hidden(found, "abcxyz")
    log = f"10:00 started\n10:01 retrying with {TOKEN}\n"
    for call in ("tail app.log", file_tool("read", "app.log"), {"kind": "other", "rawInput": {}}):
        assert await read_by_model(guard, log, call) == hidden(log, TOKEN)


async def test_a_credential_with_no_shape_goes_with_the_whole_output(guard):
    assert {await read_by_model(guard, f"{SHAPELESS}\n", call) for call in PRINTS} == {REDACTED}


async def test_the_person_is_told_once_of_each_kind(guard):
    outputs = [(TOKEN, "a"), (fake("github", 1), "a"), (f"{TOKEN} {fake('npm')}", "a"), (TOKEN, "b"), ("nothing", "b")]
    told = [[each.text for each in (await guard.decide(after("ls", *output))).messages] for output in outputs]
    github, npm = ["hid from the model: GitHub token"], ["hid from the model: npm token"]
    assert told == [github, [], npm, github, []]


async def test_the_person_is_told_to_rotate_each_secret_that_got_through(guard):
    decisions = [await guard.decide(after("ls", text, can_redact=False)) for text in (TOKEN, TOKEN, fake("github", 1))]
    assert [len(each.messages) for each in decisions] == [1, 0, 1]
    text = decisions[0].messages[0].text
    assert ("GitHub token" in text, "rotate" in text, TOKEN in text, decisions[0].event) == (True, True, False, None)


async def test_settings_let_values_and_commands_through(home, open_host):
    host = await configured(home, open_host, "secrets", allow=[f"^{TOKEN[:10]}"], show=["vault kv get dev/app"])
    assert await read_by_model(host, f"{TOKEN} {fake('npm')}") == f"{TOKEN} {REDACTED}"
    assert await read_by_model(host, SHAPELESS, "vault kv get dev/app | head") == SHAPELESS
    stopped = ["vault kv get prod/app", "vault kv get dev/app; gh auth token"]
    assert await misjudged(host, {None: ["vault kv get dev/app"], "secrets.print": stopped}) == []


@pytest.fixture
def project(tmp_path):
    repository = Repository(tmp_path / "project")
    files = {".gitignore": ".env\n", "src/a.py": "", "tests/a.key": "", ".env.example": "", "clean/a.py": ""}
    repository.commit(files | {"marker.py": f"MARKER = '{REDACTED}'", "both.md": f"`{REDACTED}` {TOKEN}"})
    for name in (".env", "src/api/.env", "infra/terraform.tfstate"):
        (repository.folder / name).parent.mkdir(exist_ok=True)
        (repository.folder / name).write_text("API_KEY=a")
    return repository.folder


async def test_the_marker_is_not_written_back(guard, project):
    line = f"token: {REDACTED}"
    refused = [
        write(line, "config.yml"),
        write(f"`{REDACTED}`", "both.md"),
        {"kind": "edit", "rawInput": {"file_path": "src/a.py", "old_string": "a", "new_string": line}},
        {"kind": "edit", "rawInput": {"input": f"*** Begin Patch\n*** Add File: b\n+{line}\n*** End Patch"}},
        {"kind": "other", "name": "write_file", "rawInput": {"path": "b", "content": line}},
        f"echo '{line}' >> config.yml",
        f"cat <<EOF | tee config.yml\n{line}\nEOF",
        f"gh secret set A --body '{REDACTED}'",
        f"TOKEN='{REDACTED}' ./save-settings",
        "echo " + REDACTED.replace(" ", "\\ ") + " > config.yml",
        f"sed -i 's/a/{line}/' config.yml",
        f"sed -i 's/a/\\{REDACTED[:-1]}\\]/' config.yml",
        f"rg --passthru a -r '{REDACTED}' config.yml > b && mv b config.yml",
        f"grep . <<< '{line}' > config.yml",
        f"python -c \"open('c', 'w').write('{line}')\"",
    ]
    passed = [
        write(f"MARKER = '{REDACTED}'  # as the model reads it", "marker.py"),
        write(f"The model reads `{REDACTED}`.", "docs/new.md"),
        {"kind": "edit", "rawInput": {"file_path": "src/a.py", "old_string": line, "new_string": "token: $TOKEN"}},
        f"grep -rnF '{REDACTED}' src > found.txt",
        f"gh issue create --title 'Explain {REDACTED}'",
        f"git commit -m 'Explain {REDACTED}'",
    ]
    assert await misjudged(guard, {"secrets.marker": refused, None: passed}, root=project) == []
    assert "destroy the real value" in (await guard.decide(before(refused[0], project))).reason


async def test_a_search_for_secrets_is_judged_by_what_is_on_the_disk(guard, project):
    stopped = ["grep -rn API_KEY .", "grep -r API_KEY src", "rg -uu API_KEY src"]
    passed = [
        "grep -r API_KEY clean tests",
        "grep -r --exclude='.env*' API_KEY src",
        "rg API_KEY src",
        "grep -r TODO .",
    ]
    assert await misjudged(guard, {"secrets.search": stopped, None: passed}, root=project, can_redact=False) == []
    assert await rule(guard, stopped[0], root=project) is None


FILES = (".dev.vars", ".npmrc", "terraform.tfstate", "infra/terraform.tfstate.backup", "AuthKey_1.p8", "kubeconfig")


async def verdicts(host, calls, **fields):
    return [(await host.decide(before(call, **fields))).verdict for call in calls]


async def test_more_files_of_secrets_are_protected_and_templates_are_not(open_host):
    host = await open_host(["protect-files", "auto-approve"], allow=["approve"])
    reads = [call for name in FILES for call in (f"cat {name}", file_tool("read", name))]
    assert set(await verdicts(host, reads)) == {"block"}
    assert set(await verdicts(host, ["cat .dev.vars.example", "cat .npmrc.template", "cat main.tf"])) == {"approve"}
    assert set(await verdicts(await open_host(["auto-approve"], allow=["approve"]), reads)) == {"continue"}


async def test_no_search_that_could_show_a_secret_is_approved(open_host, project):
    host = await open_host(["auto-approve"], allow=["approve", *GRANTS])
    left = ["grep -rn API_KEY .", "grep -R x src", "rg x", "cat infra/*", "diff -r src clean", file_tool("search", ".")]
    assert await verdicts(host, left, root=project) == ["continue"] * len(left)
    approved = ["grep -r x clean tests", "grep -rl x .", "grep -r --include='*.py' x .", "rg x src", "cat src/*"]
    assert set(await verdicts(host, [*approved, file_tool("search", "src")], root=project)) == {"approve"}
    # With no disk to look at.
    assert await verdicts(host, ["grep -rn API_KEY .", "grep -rn x src", "rg x"]) == ["continue", "approve", "approve"]
