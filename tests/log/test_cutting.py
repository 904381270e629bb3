import json
import random

import pytest

from sandhost.storage.cutting import LONGEST_TEXT, MOST_ITEMS
from sandhost.storage.records import LoggedTool, Record, masked, row_of

PUSH = "git push --force origin main"
# Put together here, so that no scanner takes this file for a leak.
TOKEN = "ghp_" + "a1B2" * 9


def prose(size):
    return "Some words of a long note.\n" * (size // 27)


def document(size, start="cat > notes.md <<'EOF'"):
    return f"{start}\n{prose(size)}EOF\n"


def logged(verdict, reason=None, **fields):
    tool = LoggedTool("Bash", "execute", **fields)
    record = Record(1, "claude", "s1", "tool:permission", verdict, 1, tool=tool, reason=reason)
    assert masked(masked(record)) == masked(record)
    return json.loads(row_of(record)[-1])["tool"]


@pytest.mark.parametrize(
    ("command", "most"),
    [
        (document(12_000) + PUSH, 1000),
        (document(12_000) + PUSH + "\n" + document(12_000, "cat <<-EOF >other.md"), 2000),
        (document(300_000) + PUSH + "\n" + document(300_000, "tee other.md <<EOF"), 2000),
        (f"bash <<'EOF'\n{prose(9000)}{PUSH}\n{prose(9000)}EOF", 20_000),
        (f"cat <<'EOF' | sh\n{prose(9000)}{PUSH}\n{prose(9000)}EOF", 20_000),
        (f"cat > go.sh <<'EOF'\n{prose(9000)}{PUSH}\n{prose(9000)}EOF\nsh go.sh", 20_000),
        (f"cat > notes.md <<EOF\n{prose(9000)}$({PUSH})\n{prose(9000)}EOF", 20_000),
        ("echo a; " * 5000 + PUSH + "; echo b" * 5000, 81_000),
        (f"echo '{'a' * 400_000}'\n{PUSH}\necho '{'b' * 400_000}'", 2000),
    ],
    ids=range(9),
)
def test_the_stopped_command_stays_though_the_reason_does_not_name_it(command, most):
    tool = logged("block", "refused", commands=[command])
    (kept,) = tool["commands"]
    assert (PUSH in kept, len(kept) < most, tool.get("cut", False)) == (True, True, kept != command)


def test_what_the_reason_names_stays_in_a_command_or_a_list_of_any_length():
    (kept,) = logged("ask", "--force is not allowed", commands=["true\n" * 90_000 + PUSH + "\nls" * 90_000])["commands"]
    assert (PUSH in kept, len(kept) < 150_000) == (True, True)
    paths = [f"/project/{number}.txt" for number in range(1000)]
    tool = logged("block", "~/.env holds secrets", paths=[*paths[:500], "/home/user/.env", *paths[500:]])
    assert ("/home/user/.env" in tool["paths"], len(tool["paths"]) < MOST_ITEMS, tool["cut"]) == (True, True, True)


def test_a_cut_is_bounded_and_leaves_no_part_of_a_secret():
    chance = random.Random(3)
    for _ in range(60):
        pieces = [
            document(chance.randrange(9000)),
            "x" * chance.randrange(3000),
            f" {TOKEN} ",
            "\n",
            "<<A\n",
            prose(900),
        ]
        command = "".join(chance.choices(pieces, k=chance.randrange(1, 60)))
        (kept,) = logged("continue", commands=[command])["commands"]
        assert len(kept) <= LONGEST_TEXT + 1
        assert ("ghp_" in kept, "a1B2" in kept) == (False, False)
