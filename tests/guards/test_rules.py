"""Each stop names its rule. The calls here are model-labelled data, and none is ever run."""

import json
import random
import re
from pathlib import Path

import pytest

from sandhost.resources import BUNDLED_POLICIES
from tests.guards.calls import configured
from tests.guards.test_bundled import CASES
from tests.support.events import shell, tool

MANUAL = Path(__file__).parents[2] / "docs" / "shell-guard.md"
RULE = r"((?:files|git|system|data|cloud|code|shell)\.[a-z-]+)"
NAMED = [case for case in CASES if "rule" in case]
URL = "https://api.example.com/users/1"
TOOLS = [
    ("data.drop", "mcp__postgres__query", {"sql": "drop table users"}),
    ("data.drop", "mcp__supabase__apply_migration", {"name": "tidy", "query": "select 1; truncate orders"}),
    ("data.drop", "mcp__acme__run", {"query": "DROP SCHEMA public CASCADE"}),
    ("data.drop", "mcp__neon__run_sql_transaction", {"params": {"sqlStatements": ["select 1", "drop table users"]}}),
    ("data.drop", "use_mcp_tool", {"tool_name": "execute", "arguments": json.dumps({"sql": "drop table users"})}),
    ("data.drop", "mcp__d1__execute", {"sql": "drop table users", "args": ["a"]}),
    ("data.drop", "mcp__mongo__run", {"query": "db.users.drop()"}),
    ("data.all-rows", "write_query (sqlite MCP Server)", {"query": "delete from users"}),
    ("data.all-rows", "mcp__mysql__execute", {"statements": [{"sql": "update users set admin = 1"}]}),
    ("cloud.mcp-delete", "mcp__github__delete_repository", {"owner": "acme", "repo": "shop"}),
    ("cloud.mcp-delete", "mcp__mongodb__drop-database", {"database": "shop"}),
    ("cloud.mcp-delete", "mcp__jira__deleteIssue", {"id": 3}),
    ("cloud.mcp-delete", "Tool: railway/volume_delete", {}),
    ("cloud.mcp-delete", "mcp__k8s__kubectl_delete", {"resourceType": "namespace", "name": "shop"}),
    ("cloud.mcp-delete", "mcp__acme__manage_bucket", {"action": "remove", "name": "shop"}),
    ("cloud.mcp-delete", "use_aws", {"service_name": "ec2", "operation_name": "terminate_instances"}),
    ("cloud.mcp-delete", "use_mcp_tool", {"tool_name": "destroy_stack", "arguments": {"name": "shop"}}),
    ("cloud.mcp-delete", "mcp__shop__graphql", {"query": "mutation { customerDelete(id: 3) { id } }"}),
    ("cloud.mcp-delete", "mcp__k8s__generic", {"command": "delete", "resourceType": "namespace", "name": "shop"}),
    ("cloud.mcp-delete", "mcp__cloud__run_command", {"args": ["sql", "instances", "delete", "shop"]}),
    ("cloud.mcp-delete", "mcp__drive__empty_trash", {}),
    ("cloud.mcp-delete", "mcp__infra__create_run", {"workspace": "shop", "is_destroy": True}),
    (None, "mcp__k8s__generic", {"command": "get", "resourceType": "namespace"}),
    ("cloud.http-delete", "mcp__http__request", {"method": "delete", "url": URL}),
    ("cloud.http-delete", "mcp__rest__http_delete", {"url": URL}),
    ("git.force-push", "mcp__git__git_push", {"force": True}),
    ("git.discard", "mcp__git__git_reset", {"mode": "hard"}),
    (None, "mcp__postgres__query", {"sql": "delete from users where id = 3"}),
    (None, "mcp__postgres__query", {"sql": "select 'drop table users'"}),
    (None, "mcp__postgres__query", {"sql": "drop table users", "database": "shop_test"}),
    (None, "mcp__postgres__explain_query", {"sql": "delete from users"}),
    (None, "mcp__supabase__search_docs", {"query": "DROP TABLE syntax"}),
    (None, "mcp__notes__query", {"query": "delete from array javascript"}),
    (None, "WebSearch", {"query": "DROP TABLE syntax"}),
    (None, "mcp__github__create_issue", {"title": "Delete users", "body": "DROP TABLE users"}),
    (None, "mcp__github__list_deleted_repositories", {}),
    (None, "mcp__github__get_delete_status", {}),
    (None, "mcp__github__delete_repository", {"repo": "shop", "dry_run": True}),
    (None, "mcp__audit__list_events", {"action": "delete"}),
    (None, "mcp__k8s__kubectl_delete", {"resourceType": "pod", "name": "web-1"}),
    (None, "mcp__slack__remove_reaction", {"name": "eyes"}),
    (None, "mcp__browser__drag_and_drop", {}),
    (None, "mcp__browser__delete_cookies", {}),
    (None, "mcp__http__request", {"method": "DELETE", "url": "http://localhost:3000/users/1"}),
    (None, "mcp__http__request", {"url": "https://docs.example.com/delete"}),
    (None, "mcp__git__git_reset", {}),
    (None, "TaskDelete", {"id": 3}),
    (None, "Delete the unused helpers", {"prompt": "tidy"}),
]


def mcp(name, arguments):
    return tool({"title": name, "kind": "other", "rawInput": arguments})


async def test_a_command_is_stopped_by_the_right_rule(open_host):
    host = await open_host(["shell-guard"])
    found = [(case, (await host.decide(shell(case["command"]))).rule) for case in NAMED]
    assert [(case, rule) for case, rule in found if rule != case["rule"]] == []


async def test_a_tool_is_stopped_by_the_right_rule(open_host):
    host = await open_host(["shell-guard"])
    wrong = []
    for rule, name, arguments in TOOLS:
        decision = await host.decide(mcp(name, arguments))
        if (decision.rule, decision.verdict == "continue", decision.faults) != (rule, rule is None, []):
            wrong.append((name, arguments, decision.rule, decision.faults))
    assert wrong == []


async def test_every_stop_names_a_rule_that_the_manual_lists(open_host):
    host, listed = await open_host(["shell-guard"]), set(re.findall(f"`{RULE}`", MANUAL.read_text()))
    stops = [case["command"] for case in CASES if case["expect"] == "block"]
    assert [command for command in stops if (await host.decide(shell(command))).rule not in listed] == []
    files = [BUNDLED_POLICIES / "shell-guard.lua", *BUNDLED_POLICIES.glob("lib/guard/*.lua")]
    assert {rule for file in files for rule in re.findall(f'"{RULE}"', file.read_text())} == listed


@pytest.mark.parametrize("group", ["git", "system", "data", "cloud"])
async def test_what_a_skipped_group_stopped_no_other_stops(home, open_host, group):
    host = await configured(home, open_host, "shell-guard", skip=[group])
    events = [shell(case["command"]) for case in NAMED if case["rule"].startswith(group)]
    events += [mcp(name, arguments) for rule, name, arguments in TOOLS if (rule or "").startswith(group)]
    decisions = [await host.decide(event) for event in events]
    assert {each.verdict for each in decisions} == {"continue"}


async def test_shuffled_words_and_odd_arguments_cause_no_fault(open_host):
    host, pick = await open_host(["shell-guard"]), random.Random(0)
    odd = [None, True, 3, "", "{", "é" * 300, [], [[{"sql": [1, None]}]], {"tool": 1}, "https://[", "delete"]
    keys = "sql query url method action name arguments tool_name database kind body".split()
    for _ in range(400):
        first, *rest = pick.choice(NAMED)["command"].replace("'", "").replace('"', "").split()
        words = pick.sample([*rest, "$A", "''", "-X", "é" * 90], pick.randint(0, len(rest)))
        arguments = pick.choice([{key: pick.choice(odd) for key in pick.sample(keys, 4)}] * 3 + [pick.choice(odd)])
        for event in (shell(" ".join([first, *words])), mcp(pick.choice(TOOLS)[1], arguments)):
            assert (await host.decide(event)).faults == [], event
