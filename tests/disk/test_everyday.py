"""Programs that no table knows, and what a line brings about before it writes."""

from pathlib import Path

from tests.disk.test_verdicts import outcome

CASES = [line.split(" :: ") for line in Path(__file__).with_name("everyday.txt").read_text().splitlines()[1:]]
AT_RISK = sorted({file for file, _ in CASES} - {"-"})


async def test_what_a_program_may_write_is_kept_or_stopped(project):
    made = project("README.md src/models.py", "data/ checkpoints/", before=AT_RISK)
    for file, line in CASES:
        got = await outcome(made, line.replace("⏎", "\n"))
        assert got == "" if file == "-" else got in ("files.delete", "git.discard") or file in got.split(), line


async def test_programs_that_only_read_cost_no_copy(project):
    made = project("README.md", before="src/models.py notes.md")
    for line in (
        "npx tsc -p src",
        "pyright src",
        "black --check src",
        "mkdir -p src",
        "pip install -U src",
        "lsof -i :80",
    ):
        assert await outcome(made, line) == "", line


async def test_a_guess_at_a_large_folder_gives_up_and_the_rest_is_still_judged(project):
    made = project("README.md", before=["notes.md", *(f"~/big/{number}" for number in range(2001))])
    assert await outcome(made, "tar xf a.tar -C ~/big && echo > notes.md") == "files.empty"
    assert await outcome(made, "tar xf a.tar -C ~/big && date > notes.md") == "notes.md"


async def test_a_link_that_git_brings_back_in_the_same_line_is_followed(project):
    made = project("README.md", before="~/outside/a.txt ~/.ssh/id_rsa")
    made.shell("git switch -qc other; ln -s ../outside kept; git add kept; git commit -qm link; git switch -q main")
    made.shell("ln -s ~/outside link; ln -s ~/.ssh/id_rsa key; git stash -qu")
    cases = {
        "git stash pop && date > link/a.txt": "~/outside/a.txt",
        "git stash apply 0; rm -r link/": "files.delete",
        "git switch other && rm kept/*.txt": "files.delete",
        "git stash pop && cat key": "protect.secret",
        "git stash pop && rm link": "",
        "date > link/a.txt; git stash pop": "",
    }
    assert {line: await outcome(made, line) for line in cases} == cases
