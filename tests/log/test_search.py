"""Searches and figures against a plain reading of the same records, with and without the index."""

import json
import random
import time
from collections import Counter
from types import SimpleNamespace

import pytest

from sandhost.errors import BadInput
from sandhost.model.decisions import Audit, Fault, Lift
from sandhost.storage import remask, reports
from sandhost.storage.delivery import deliver
from sandhost.storage.log import search, steps
from sandhost.storage.log.builder_process import BuilderProcess
from sandhost.storage.log.expiry import expire_decisions
from sandhost.storage.log.filter import Query
from sandhost.storage.records import LoggedTool, Record, ServerVerdict
from sandhost.storage.storage import Storage
from sandhost.storage.tables import TenantTables
from sandhost.util import jsonio
from tests.log.conftest import index, write
from tests.log.test_cutting import TOKEN

HOUR = 3600
WORDS = ["git", "Push", "--force", "100%", "a_b", "C:\\dir", 'say"x', "ΟΔΟΣ", "日本語", "İz", "nul\0", "x", "it's"]
VALUES = {
    "agent": ["claude", "codex"],
    "session": ["s1", "s2", "tab\t"],
    "hook": ["tool:permission", "tool:post"],
    "user": ["ci", "laptop-1", "laptop-17"],
    "verdict": ["continue", "continue", "continue", "block", "ask"],
    "policy": ["git", "git-2", "règle"],
    "rule": ["a.b", "a.bc"],
}


def plain(command, moment=None):
    tool = LoggedTool("Bash", "execute", [command])
    return Record(moment or time.time(), "claude", "s1", "tool:permission", "continue", 1, tool=tool)


def made_up(chance, moment):
    def any_of(field):
        return chance.choice(VALUES[field])

    record = plain(" ".join([*chance.sample(WORDS, 3), f"file{chance.randrange(400)}"]), moment)
    for field in ("agent", "session", "hook", "user", "verdict"):
        setattr(record, field, any_of(field))
    record.policy_ms = {name: chance.uniform(0.05, 9) for name in chance.sample(VALUES["policy"], 2)}
    if record.verdict != "continue":
        record.policy, record.rule, record.reason = any_of("policy"), any_of("rule"), chance.choice(WORDS)
        if chance.random() < 0.2:
            record.reported, record.server_verdict = True, ServerVerdict("ask", any_of("policy"))
    if chance.random() < 0.2:
        record.audit = [Audit(any_of("policy"), chance.choice(["block", "ask"]), rule=any_of("rule"))]
    if chance.random() < 0.1:
        record.lifted = [Lift(any_of("policy"), any_of("rule"), 1, "once")]
    if chance.random() < 0.2:
        record.faults = [Fault(name := any_of("policy"), "error", f"line {chance.randrange(99)}")]
        record.fault_hashes = {name: chance.choice(["old", "new"])}
    return record


def is_match(record, asked):
    def accepts(field, value):
        return field not in asked or value in asked[field]

    audits, faults = record.get("audit", []), record.get("faults", [])
    parties = [record, record.get("server_verdict", {}), *faults, *record.get("lifted", [])]
    by_audit = any(accepts("policy", each["policy"]) and accepts("verdict", each["verdict"]) for each in audits)
    by_verdict = accepts("verdict", record["verdict"]) and any(
        accepts("policy", each.get("policy")) for each in parties
    )
    texts = ["bash", *record["tool"]["commands"], record["session"], record.get("user", ""), record.get("reason", "")]
    texts += [each.get(key, "") for each in (*parties[:2], *faults, *audits) for key in ("policy", "rule", "message")]
    text = "\n".join(texts).casefold()
    return (
        all(accepts(field, record.get(field)) for field in ("agent", "session", "hook", "user"))
        and (by_audit if "audit" in asked else by_verdict or ("policy" in asked and by_audit))
        and any(accepts("rule", each.get("rule")) for each in (*parties, *audits))
        and ("faults" not in asked or any(accepts("policy", each["policy"]) for each in faults))
        and all(word in text for word in asked.get("text", "").casefold().split())
        and float(asked.get("since", 0)) <= record["time"] < float(asked.get("until", "inf"))
    )


def any_search(chance, now):
    asked = {field: chance.sample(values, chance.randint(1, 2)) for field, values in VALUES.items()}
    words = [*WORDS, f"file{chance.randrange(500)}"]
    parts = [word[chance.randrange(len(word)) :][: chance.randint(1, 8)] for word in chance.sample(words, 2)]
    asked |= {"audit": "1", "faults": "true", "text": " ".join(parts[: chance.randint(1, 2)])}
    asked |= {name: str(now - chance.uniform(0, 40 * HOUR)) for name in ("since", "until")}
    return {name: asked[name] for name in chance.sample([*asked, "text", "text", "text"], chance.randint(1, 3))}


async def found(storage, asked, cursor="after", limit=1000):
    records, asked = [], {**asked, "limit": str(limit), **({"after": "0"} if cursor == "after" else {})}
    while True:
        page = json.loads(jsonio.encode(await reports.decisions(storage, asked)))
        records += page["decisions"]
        if page["next"] is None:
            return records if cursor == "after" else records[::-1]
        asked[cursor] = str(page["next"])


async def check_figures(storage, records, hours):
    figures = json.loads(jsonio.encode(await reports.stats(storage, {"hours": str(hours)}, {"git": "new"})))
    records = [record for record in records if record["time"] >= figures["start"]]
    buckets = [Counter() for _ in range(48)]
    for record in records:
        buckets[int((record["time"] - figures["start"]) // figures["seconds"])][record["verdict"]] += 1
    assert figures["verdicts"] == buckets
    health = figures["policies"]["git"]
    times = sorted(record["policy_ms"]["git"] for record in records if "git" in record["policy_ms"])
    assert health["calls"] == len(times)
    assert health["p50_ms"] == pytest.approx(times[len(times) // 2], rel=0.03)
    assert health["p99_ms"] == pytest.approx(times[len(times) * 99 // 100], rel=0.03)
    versions = [record.get("fault_hashes", {}).get("git") for record in records]
    assert (health["current_faults"], health["older_faults"]) == (versions.count("new"), versions.count("old"))
    current = [record for record, version in zip(records, versions, strict=True) if version == "new"]
    assert health["last_fault"]["id"] == max(current, key=lambda record: record["time"])["id"]
    own = [record.get("server_verdict", record) for record in records]
    assert health["verdicts"] == Counter(each["verdict"] for each in own if each.get("policy") == "git")
    audits = [each for record in records for each in record.get("audit", [])]
    assert health["audit"] == Counter(each["verdict"] for each in audits if each["policy"] == "git")


async def test_answers_are_the_same_before_and_after_indexing_and_expiry(storage, monkeypatch):
    monkeypatch.setattr(search, "_FEW_CANDIDATES", 3)
    chance, now, is_server = random.Random(7), time.time(), bool(storage.tables.scope)
    for number in range(800):
        record = made_up(chance, now - (800 - number) * 180)
        if is_server and number % 40 == 39:
            record.time -= chance.uniform(0, 20 * HOUR)
            await deliver(storage, {str(number): record})
        else:
            storage.backend.log.add(storage.tables, record)
        if is_server and number % 3 == 0:
            storage.backend.log.add(TenantTables("other"), made_up(chance, record.time))
        if number % 40 == 38:
            await storage.backend.log.flush()
    await storage.backend.log.flush()
    records = await found(storage, {})
    assert len(records) == 800

    async def check(searches):
        assert await found(storage, {}) == records
        matched = 0
        for asked in (any_search(chance, now) for _ in range(searches)):
            expected = [record for record in records if is_match(record, asked)]
            assert await found(storage, asked, chance.choice(["after", "before"]), 150) == expected, asked
            matched += bool(expected)
        assert matched > searches / 2
        for hours in (7, 24, 720):
            await check_figures(storage, records, hours)

    await check(15)
    assert await index(storage) == 750
    await check(40)
    await expire_decisions(storage.backend.database, now - 25 * HOUR, is_server)
    records = [record for record in records if record["time"] >= now - 25 * HOUR]
    await check(8)
    assert await index(storage) > len(records) - 150
    await check(8)


async def test_phrases_long_records_and_bad_queries(storage):
    chance = random.Random(1)
    wordy = plain("ls")
    wordy.tool.paths = [f"/{chance.getrandbits(800):x}" for _ in range(200)] + ["/the-needle"]
    await write(storage, [plain("git push --force"), plain("git --force push"), wordy, *[plain("push")] * 147])
    assert await index(storage) == 150
    for text, ids in [("FORCE pus", [1, 2]), ('"push --force"', [1]), ("needle", [3]), ("needless", [])]:
        assert [record["id"] for record in await found(storage, {"text": text})] == ids
    assert json.loads(bytes(await reports.decision(storage, "2")))["tool"]["commands"] == ["git --force push"]
    assert await reports.decision(storage, "151") is None
    # So many different words take two segments.
    await write(storage, [plain(f"{chance.randbytes(1500).hex()} last-{number}.") for number in range(150)])
    assert (await index(storage), len(await storage.backend.database.run("SELECT 1 FROM log_segments"))) == (300, 3)
    assert [record["id"] for record in await found(storage, {"text": "last-149."})] == [300]
    for name, value in [("text", "x" * 1001), ("until", "nan"), ("after", "-1"), ("usr", "ci"), ("audit", "maybe")]:
        with pytest.raises(BadInput, match=name):
            await reports.decisions(storage, {name: value})


async def test_expiry_in_the_middle_of_a_search_or_of_indexing_hides_nothing(storage, monkeypatch):
    now, database, is_server = time.time(), storage.backend.database, bool(storage.tables.scope)
    await write(storage, [plain("make", now - 1000 + number) for number in range(300)])

    async def after_expiry(*arguments, build=BuilderProcess.segments_of):
        await expire_decisions(database, now - 990, is_server)
        return await build(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(BuilderProcess, "segments_of", after_expiry)
        assert await index(storage) == 150
    assert len(await database.run("SELECT DISTINCT segment FROM log_parts")) == 1

    assert await index(storage) == 290
    searching = search.search(storage.tables, Query(text="make"), 1000, newest_first=False)
    next(searching)
    statement, values = searching.send([])
    listed = await database.scan(statement, *values)
    await expire_decisions(database, now - 980, is_server)

    def resumed():
        rows = listed
        while True:
            try:
                rows = yield searching.send(rows)
            except StopIteration as end:
                return end.value

    assert [row.id for row in (await steps.run(resumed(), database)).rows] == list(range(21, 301))


@pytest.mark.parametrize("storage", ["sqlite", "postgres"], indirect=True)
async def test_a_delivery_is_stored_once_and_a_removed_tenant_leaves_no_index(storage):
    other, now = Storage(storage.backend, TenantTables("other")), time.time()
    batch = {"late": plain("late", now - HOUR), "future": plain("future", now + HOUR), "ancient": plain("ancient", 1)}
    for each in (storage, storage, other):
        await deliver(each, batch)
    for each in (storage, other):
        late, future = await found(each, {})
        assert (late["time"], future["time"] <= time.time()) == (now - HOUR, True)
        await write(each, [plain("ls")] * 200)
        assert await index(each) == 150
    await storage.backend.delete_decisions("tenant = $1", "other")
    assert (await found(other, {}), len(await found(storage, {"text": "ls"}))) == ([], 200)
    assert len(await storage.backend.database.run("SELECT DISTINCT segment FROM log_parts")) == 1


async def test_a_large_old_log_is_never_shown_unmasked_and_is_rewritten_late_though_never_quiet(storage, monkeypatch):
    database, rewrites, pauses = storage.backend.database, [], []
    await write(storage, [plain("echo placeholder")] * 200)
    await database.run("UPDATE decisions SET record = replace(record, 'placeholder', $1)", TOKEN)
    await database.run("INSERT INTO remasking VALUES (0)")
    assert (await index(storage), await found(storage, {"text": "ghp_"})) == (0, [])
    assert {each["tool"]["commands"][0] for each in await found(storage, {})} == {"echo [masked]"}
    await remask.remask(database, has_tenants=bool(storage.tables.scope))
    assert (await index(storage), await found(storage, {"text": "ghp_"})) == (150, [])

    async def pause(_):
        pauses.append(None)
        await write(storage, [plain("ls")] * 5)

    async def rewrite(original=database.rewrite_log):
        rewrites.append(len(pauses))
        await original()

    monkeypatch.setattr(remask, "_FEW_IDS", 100)
    monkeypatch.setattr(remask, "_DOUBLING_MINUTES", 2)
    monkeypatch.setattr(remask, "asyncio", SimpleNamespace(sleep=pause))
    monkeypatch.setattr(database, "rewrite_log", rewrite)
    await remask.erase_old_bytes(database)
    assert (rewrites, await database.run("SELECT 1 FROM remasking")) == ([6], [])
