"""The Python API with twenty policies on one hook, nineteen of them filtered out, in turns with one policy."""

from benchmarks import inputs
from benchmarks.common import POLICIES, in_turns, scratch, table
from benchmarks.interfaces import Api

# Each gets a filter of its own, so that no match can be reused for another.
PROGRAMS = (
    "ansible aws brew chmod chown docker gcloud heroku kubectl mkfs mongosh "
    "mysql psql rsync shred ssh systemctl terraform vault"
).split()


async def main() -> None:
    source = (POLICIES / "filtered.lua").read_text()
    with scratch("rule.lua") as alone, scratch("rule.lua") as among:
        for program in PROGRAMS:
            among.write(f"policies/{program}.lua", source.replace(r"\brm\b", rf"\b{program}\s"))
        async with Api(alone) as one, Api(among) as twenty:
            assert not twenty.host.problems, twenty.host.problems
            assert (await twenty.ask(inputs.destructive(1)[0])).verdict == "block"
            times = await in_turns({"one": one.ask, "twenty": twenty.ask}, inputs.mixed(5000), 100)
    row = [1000 * times["twenty"], 1000 * times["one"], times["twenty"] / times["one"]]
    table(["Python API", "µs", "One policy's", "Ratio"], [["20 policies, 19 of them filtered out", *row]])
