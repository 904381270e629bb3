"""A search whose filter aims at a protected file reads that file."""

import pytest

from tests.guards.calls import ROOT, configured, file_tool, verdict, wrong

AIMED = [
    *(".env", ".env*", ".env.*", "*.env", "*env*", ".*", "**/.env", "src/**/.env", ".[e]nv", ".en?", ".[a-z]nv"),
    *("*.pem", "*.{py,pem}", "{.env,README.md}", "{a,{b,.env}}", "*.k?y", "id_*", "*_rsa", "credentials*", ".ENV"),
]
ORDINARY = [
    "*",
    "**",
    "*.*",
    "*.py",
    "*.json",
    "*.{ts,tsx}",
    "src/**",
    "server*",
    "*test*",
    "*store*",
    "*prod*",
    ".env.example",
    "*.yml",
]
LINES = ["rg x -g '{}'", "rg x --iglob='{}' .", "grep -r --include='{}' --include='*.py' x ."]


def searches(globs):
    tools = [file_tool("search", ROOT, f"{ROOT}/**/{glob}") for glob in globs]
    return tools + [line.format(glob) for glob in globs for line in LINES]


READS = [
    *searches(AIMED),
    "rg -g.env x",
    "rg x --type-add 'e:.env' -t e",
    "rg x --type-add 'e:*.{pem,crt}' -te",
    "ag -G '\\.env$' x",
    "ag -G .env x",
    "ag --file-search-regex '\\.(pem|key)$' x",
    "ack --type-set e:is:.env --type=e x",
    "ack --type-add=k:ext:crt,pem --k x",
    "git grep x -- '*.pem'",
    "git grep x HEAD -- ':(glob)**/.env'",
    "git log -p -- .env",
    "find . -name '*.pem' -exec cat {} +",
    "find . -iname '.env*' | xargs grep x",
    "find . -regex '.*\\.\\(pem\\|crt\\)' -exec cat {} +",
    "fd -H -g '.env*' -x cat",
    "fd -e pem -e txt -X cat",
    "fd 'id_(rsa|dsa)' -x cat",
    "rg --files -g .env | xargs cat",
    "rg x -g credentials ~",
    "zip -r a.zip . -i '*.pem'",
    "cat ~/.a*/credentials",
    "cat .env.prod*",
]
PASSES = [
    *searches(ORDINARY),
    "rg x -g '!.env'",
    "rg --files -g '.env*'",
    "rg x -t py --type-add 'e:.env'",
    "rg -A 3 --color never .env src",
    "grep -r --exclude=.env --exclude '*.pem' x .",
    "ag -G '\\.py$' .env",
    "git grep x -- . ':!.env' ':(exclude)*.pem'",
    "git diff -- . ':!.env'",
    "git log --oneline -- .env",
    "find . -name '*.pem'",
    "find . -name '*.json' -exec grep x {} +",
    "find . -name config.toml -exec sed -i s/a/b/ {} +",
    "cat 'app/[id]/page.tsx' '[z-a]' '{a,b'",
]


async def test_protect_files_stops_only_the_filters_that_aim(open_host):
    assert await wrong(await open_host(["protect-files"]), {"block": READS, "continue": PASSES}) == []


async def test_auto_approve_approves_only_ordinary_filters(open_host):
    host = await open_host(["auto-approve"], allow=["approve"])
    # A bare star could also be the shell's, and give a file that is named like an option.
    ordinary = searches([glob for glob in ORDINARY if glob not in (".env.example", "*", "**", "*.*")])
    ordinary.append(file_tool("search", f"{ROOT}/**/*"))
    outside = file_tool("search", f"{ROOT}/{{src,../other}}/*.py")
    assert (
        await wrong(
            host,
            {"continue": [*READS, outside, "grep -r --include='*.*' x ."], "approve": [*ordinary, "rg x -g '!.env'"]},
        )
        == []
    )


@pytest.mark.parametrize(
    ("pattern", "aimed", "other"),
    [
        ("*.vault", "*.va*", "*.vue"),
        ("secrets.yml", "secrets.*", "*.yml"),
        ("secrets/", "secr*/*", "*.md"),
        ("db/*.sql", "*.sql", "*.py"),
        ("./config/prod.yml", "prod.*", "dev.*"),
        ("./config/prod.yml", "config/*.yml", "docs/*.yml"),
    ],
)
async def test_the_users_own_patterns_count(home, open_host, pattern, aimed, other):
    host = await configured(home, open_host, "protect-files", protect=[pattern])
    assert await wrong(host, {"block": searches([aimed]), "continue": searches([other, "*"])}) == []


async def test_an_allowed_file_does_not_excuse_the_others_that_a_filter_takes(home, open_host):
    host = await configured(home, open_host, "protect-files", allow=[".env"])
    assert [await verdict(host, f"rg x -g '{glob}'") for glob in (".env", ".env*")] == ["continue", "block"]
