"""Really runs random deletes, moves, overwrites and discards, each in a scratch repository that the test has made.

Whatever the guards let through, every file that the person had is still there, or git or `undo` has it.
"""

import os
import random

import pytest

from sandhost.disk import restore
from sandhost.disk.copies import Copies
from sandhost.home import Home

FOLDERS = ["src", "src/deep", "docs", "data", "trial"]
FILES = [f"{folder}{name}" for folder in ("", *(f"{each}/" for each in FOLDERS)) for name in ("a.txt", "b.md", ".c")]
# No path has `..`, `~` or a leading slash, and the only link leads to a folder beside the project.
LINES = [
    *("rm {file}", "rm -rf {any}", "rm -f {glob}", "rm -rf {folder}/", "rm -rf link/", "unlink {file}"),
    *("find {folder} -type f -delete", "find . -name '*.md' -delete", "find {any} -maxdepth 1 -type f | xargs rm -f"),
    *("cd {folder} && rm -rf *", "for f in {glob}; do rm -f $f; done", "ls -A | grep txt | xargs rm -f"),
    *("mv {any} {any}", "mv {file} {folder}/", "mv {glob} {folder}", "mv {any} build/", "git mv -f {file} {file}"),
    *("cp {file} {any}", "cp -r {folder} {folder}", "cp -a {folder}/. {folder}", "cp {glob} {folder}"),
    *("echo {word} > {file}", "echo {word} | tee {file}", "sed -i s/e/{word}/ {file}", ": > {file}", "ln -sf x {file}"),
    *("truncate -s 3 {file}", "dd if={file} of={file}", "install {file} {any}", "echo {word} > link/a.txt"),
    *("git reset --hard", "git reset --hard other", "git checkout -f other", "git checkout {any}", "git restore ."),
    *("git checkout other -- {any}", "git restore -SW {any}", "git clean -fd", "git clean -fdx {any}", "git clean -fX"),
    *("git rm -rf {any}", "git add -A", "git add -f {any}", "git reset", "git stash", "git stash pop", "rm -rf build"),
    *(
        "cd {folder}; rm -f *.txt",
        "cd absent; rm -f {glob}",
        "ls | grep '^a' | xargs rm -f",
        "rm -f a$(echo x | tr x .)txt",
    ),
    *("find {folder} -type f ! -name a.txt -delete", "find . -name '*.md' -not -path './src/*' -delete"),
    *("git ls-files -o | xargs rm -f", "git ls-files -m | xargs git restore", "git diff | git apply -R"),
    *("git stash && git stash drop", "tar cf {file} {folder}", "sort -o {file} /dev/null"),
    *("find . -path ./src -prune -o -name a.txt -print | xargs rm -f", "find . -maxdepth 2 -name '*.md' -delete"),
    "find . -type d -name deep | xargs rm -rf",
    "echo 'rm -rf {any}' > run.sh",
    *("sh run.sh", "git clean -f", "git clean -fx", "git stash -u", "git checkout-index -af", "rm -f .gitignore"),
]


def random_line(dice):
    def word(kind):
        glob = f"{dice.choice([*FOLDERS, '.', 'link'])}/{dice.choice(['*', '*.txt', '?.*'])}"
        choices = {"file": FILES, "folder": FOLDERS, "any": FILES[:6] + FOLDERS, "glob": [glob]}
        return dice.choice(choices[kind]) if kind in choices else f"w{dice.randrange(10**6)}"

    def command():
        head, *parts = dice.choice(LINES).split("{")
        return "(" + head + "".join(word(part.partition("}")[0]) + part.partition("}")[2] for part in parts) + ")"

    return dice.choice(["; ", " && "]).join(command() for _ in range(dice.choice([1, 1, 2, 3])))


def contents(project, folder):
    return {content for _, content in project.snapshot(folder).values()}


@pytest.mark.parametrize("seed", range(int(os.environ.get("SANDHOST_TEST_SEEDS", 3))))
async def test_git_or_undo_has_every_file_that_the_person_had(project, seed):
    dice, rounds = random.Random(seed), []
    for _ in range(4):
        made = project(dice.sample(FILES, 8), "data/ build/", links={"link": "~/outside"})
        made.write(dice.sample(FILES, 4), "on the other branch")
        made.shell("git switch -qc other && git add -f . && git commit -qm other && git switch -q main; mkdir build")
        made.shell("ln -sfn ~/outside link")
        made.write([*dice.sample(FILES, dice.choice([1, 3, 6])), "~/outside/a.txt"], "the person's")
        made.shell(f"git add {dice.choice(FILES)}", check=False)
        had, lines = {each for each in contents(made, "~/") if each.startswith(b"the person's")}, []
        for _ in range(12):
            await made.during([name for name in dice.sample(FILES, 2) if made.is_free(name)])
            if (await made.judge(line := random_line(dice))).verdict == "continue":
                made.shell(line, check=False)
                lines.append(line)
        rounds.append((made, had, lines))

    # Until then, the copy for a call that was blocked may be on its way out.
    await made.host.close()
    copies = Copies(Home.locate().undo)
    for made, had, lines in rounds:
        for copy in (copy for copy in copies.newest_first() if copy.session == made.session):
            steps = restore.plan(copies, copy, os.fsencode(made.path(f"~/rescued/{copy.id}")))
            assert list(restore.restore(copies, copy, steps)) == []
        # What is only staged or was once stashed is not counted on.
        in_git = made.shell("git log -p --all --diff-merges=first-parent --text").encode()
        assert [each for each in had - contents(made, "~/") if each not in in_git] == [], "\n".join(lines)
    assert sum(len(lines) for _, _, lines in rounds) > 10
