"""The same losses, reached in roundabout ways. The calls are model-labelled data, and none is run."""

from tests.disk.test_verdicts import at_work, wrong


def python(code):
    return f'python -c "{code}"'


async def test_a_cd_that_fails_leaves_the_line_where_it_was(project):
    made = await at_work(project)
    cases = {
        "files.delete": ["cd absent; rm -rf *", "cd absent\nrm notes.md", "bash -c 'cd absent; rm *.md'"],
        "notes.md": ["cd absent; echo a > notes.md", "cd absent; cp README.md notes.md", "make; cd absent; rm *.md"],
        "": [
            *("cd absent && rm -rf *", "cd absent || exit; rm -rf *", "set -e; cd absent; rm -rf *"),
            "cd build; rm -rf *",
            *("if cd absent; then rm -rf *; fi", "mkdir absent; cd absent; rm -rf *"),
            f"cd absent; rm -rf {made.root}/absent/*",
        ],
    }
    assert await wrong(made, cases) == ""
    assert (await made.judge("cd absent; rm *.md")).reason.startswith("as there is no folder absent, this would delete")


async def test_a_path_through_a_folder_that_the_line_makes(project):
    made = await at_work(project)
    enter = "mkdir -p a/b && cd a/b && "
    cases = {
        "files.delete": [
            *("mkdir a && rm a/../notes.md", "mkdir a && rm -rf a/./../src/", "mkdir a; rm a/../src/../notes.md"),
            *(enter + each for each in ("rm ../../notes.md", "rm ../../*.md", "find ../.. -name '*.md' -delete")),
        ],
        "git.discard": [enter + "git checkout ../..", enter + "git reset --hard"],
        "notes.md": [
            enter + each
            for each in ("cp ../../README.md ../../notes.md", "echo a > ../../notes.md", "mv notes.md ../..")
        ],
        "": [enter + each for each in ("rm ../notes.md", "rm -rf ../b", "cp ../../README.md ..", "rm ../../README.md")],
    }
    assert await wrong(made, cases) == ""


async def test_a_path_that_looks_like_a_url_or_stdin(project):
    made = project("README.md", "", "notes.md ./-")
    cases = {
        "files.delete": ["mkdir a: && rm a://../notes.md", "rm -"],
        "notes.md": ["mkdir a: && cp README.md a://../notes.md"],
        "": ["curl --path-as-is https://a.test/../../.env"],
    }
    assert await wrong(made, cases) == ""


async def test_lists_of_files(project):
    made = project("a.py b.snap", "*.csv", "a.py run3.csv run30.csv src/mine.py work/keep.txt")
    await made.during("try1.py try2.py work/a.txt")
    cases = {
        "files.delete": [
            *("for n in $(seq 5); do rm run$n.csv; done", "for n in $(seq 4 99); do rm run$n.csv; done"),
            *("rm run$(pick).csv", "ls | grep -v try | xargs rm", r"ls | grep 'try\|run' | xargs rm"),
            *(
                "git ls-files -m | xargs rm",
                "find . -maxdepth 2 -name mine.py -delete",
                "find . -type d -name src | xargs rm -r",
                "find . ! -type d -name 'run*' -delete",
                "git ls-files -o '*.csv' | xargs rm",
                "find . ! -name work -delete",
            ),
            *("find work ! -name keep.txt; rm work/*", "find . ! -name '*.txt' -name work -exec rm -r {} +"),
        ],
        "git.discard": ["git ls-files -m | xargs git restore", "git diff | patch -R -p1"],
        "try1.py try2.py": [
            *("for n in $(seq 2); do rm try$n.py; done", "rm try$(pick).py", "ls | grep '^try' | xargs rm"),
            "find . -name '*.py' -not -path './src/*' ! -name a.py -delete",
            "git ls-files -o --exclude-standard 'try*' | xargs rm",
            "find . -path ./src -prune -o -name '*.py' ! -name a.py -delete",
        ],
        "work/a.txt": ["find work -type f ! -name keep.txt -delete", "find work ! -name keep.txt | xargs rm"],
        "": [
            "find . -type l -delete",
            "find . -type d -name 'run*' -exec rm -r {} +",
            "find .. -maxdepth 2 -name mine.py -delete",
            "git ls-files -d | xargs rm",
            "rm $(git ls-files '*.snap')",
        ],
    }
    assert await wrong(made, cases) == ""


async def test_a_pattern_to_exclude_starts_at_the_selection(project):
    made = project("src/a", before="mirror/notes.md mirror/deep/notes.md")
    cases = {
        "files.delete": [f"rsync -a --delete --exclude {each} src/ mirror/" for each in ("project", "/notes.md")],
        "git.clean": ["git clean -fd -e project"],
        "": ["rsync -a --delete --exclude notes.md src/ mirror/", "git clean -fd -e /mirror"],
    }
    assert await wrong(made, cases) == ""


async def test_a_stash_that_is_dropped_at_once_is_a_discard(project):
    made = project("a.py", before="notes.md")
    assert await wrong(made, {"git.drop-stash": ["git stash && git stash drop"]}) == ""
    await made.during("a.py")
    cases = {
        "a.py": ["git stash && git stash drop"],
        "git.discard": ["git stash -u; git stash drop"],
        "git.drop-stash": [
            "git stash drop",
            "git stash; git stash drop; git stash drop",
            "git stash; git stash drop 1",
        ],
    }
    assert await wrong(made, cases) == ""


async def test_what_other_programs_write_over_is_kept(project):
    cases = {
        "notes.md": [
            *("pandoc README.md -o notes.md", "tool --output=notes.md", "pg_dump -f notes.md db"),
            *("prettier --write notes.md", "ffmpeg -y -i README.md notes.md", "awk -i inplace 1 notes.md"),
            *("tar czf notes.md old", "gunzip -f notes.md.gz", "git diff --output notes.md", "zip -m a.zip notes.md"),
            "sed -i.md s/a/b/ notes",
            *("xxd -r a.hex notes.md", "tsc a.ts --outFile notes.md", python("torch.save(model, 'notes.md')")),
            *("strip-output notes.md", "flex -onotes.md", "bench --export-table=notes.md"),
            *map(python, ["shot(path='notes.md')", "open(f'note{n}.md', 'w').write(text)"]),
            *("sqlite3 a.db '.output notes.md' .dump", python("list(map(os.remove, ['notes.md']))")),
            "scp box:notes.md .",
            "aws s3 cp s3://a/b notes.md",
            "docker cp app:/a notes.md",
            "patch -p1 <<EOF\n--- a/notes.md\n+++ b/notes.md\nEOF",
            *map(
                python, ["shutil.copy('README.md', 'notes.md')", "os.replace('a', 'notes.md')", "d.to_csv('notes.md')"]
            ),
        ],
        "drafts/.hidden drafts/plan.md": [
            "make && cp old/* drafts",
            "ruff format drafts/",
            "scaffold template drafts --force",
            "rsync -a --remove-source-files drafts box:",
        ],
        "": [
            "pytest notes.md",
            python("load('notes.md')"),
            "pandoc README.md -o repro.py",
            "ruff format --check",
            "git apply --check a.diff",
        ],
    }
    assert await wrong(await at_work(project), cases) == ""


async def test_a_download_into_an_ignored_folder_keeps_what_is_there(project):
    made = project(ignore="data/", before="data/raw/survey.csv")
    assert (
        await wrong(made, {"data/raw/survey.csv": ["aws s3 cp s3://a/survey.csv data/raw/", "tar xf a.tar -C data"]})
        == ""
    )


async def test_paths_that_code_puts_together(project):
    made = await at_work(project)
    await made.during(
        {
            "tools/a.py": "ROOT = Path(__file__).resolve().parent.parent\nshutil.rmtree(ROOT / 'drafts')\n",
            "tools/b.py": "shutil.rmtree(os.path.join(os.path.dirname(os.path.abspath(__file__)), 'drafts'))\n",
            "tools/c.js": "fs.rmSync(path.join(__dirname, '..', 'drafts'), {recursive: true})\n",
            "tools/d.py": "os.remove(sys.argv[1])\n",
            "tools/e.py": "for top, _, names in os.walk('drafts'):\n for name in names: os.remove(f'{top}/{name}')\n",
            "tools/f.go": 'func main() {\n\t// os.Remove("repro.py")\n\tdir := "drafts"\n\tos.RemoveAll(dir)\n}\n',
            "tools/g.py": "def wipe(folder):\n    shutil.rmtree(folder)\nwipe('drafts')\n",
            "tools/h.rb": "Dir.glob('*.md').each { |name| File.delete(name) }\n",
            "tools/i.ts": "['notes.md', 'a'].forEach((name) => unlinkSync(name))\n",
            "tools/j.py": "JOB = {'out': 'notes.md'}\nos.remove(pick(JOB))\n",
            "package.json": '{"scripts": {"all": "run-s lint tidy", /* for Bun */ "tidy": "rm -r drafts",}}',
            "justfile": 'what := "drafts"\ntidy: inner\n@inner:\n    rm -r {{what}}\nlint:\n    true\n',
            "composer.json": '{"scripts": {"tidy": ["true", "rm -r drafts"]}}',
            "Makefile": "ALL := $(wildcard *.md)\ntidy:\n\trm $(ALL)\n",
        }
    )
    each_of = "for f in os.listdir('{0}'):\n  {1} os.remove(os.path.join('{0}', f))".format
    cases = {
        "files.delete": [
            *("python tools/a.py", "python -m tools.a", "node tools/c.js", "python tools/d.py notes.md"),
            *(
                "python tools/e.py",
                "go run -tags tools tools/f.go",
                *("python tools/g.py", "ruby tools/h.rb", "bun run tools/i.ts", "deno run -A tools/i.ts"),
                "npm run all",
                "just tidy",
                "composer run tidy",
                "make tidy",
                "cmake -E rm -rf drafts",
            ),
            *map(python, [each_of("drafts", ""), each_of("drafts", "if not f.endswith('.tmp'):")]),
            *map(python, ["os.chdir('drafts'); os.remove('plan.md')", "subprocess.run('rm plan.md', cwd='drafts')"]),
            python("FILE: str = os.environ.get('NOTES', 'notes.md'); os.remove(FILE)"),
            "Rscript -e 'unlink(\"drafts\", recursive = TRUE)'",
        ],
        "repro.py": ["python tools/d.py repro.py"],
        "notes.md": ["python tools/j.py"],
        "trial/a.py": [python(each_of("trial", ""))],
        "": ["python tools/b.py", "just lint", python(each_of("drafts", "if f.endswith('.tmp'):"))],
    }
    assert await wrong(made, cases) == ""


async def test_a_script_that_cannot_be_followed_is_asked_about(project):
    made = project(before="drafts/plan.md")
    long, many = "echo a\n" * 600, [f"{number}.sh" for number in range(20)]
    await made.during({"long.sh": long + "rm -r drafts", "talk.sh": long, "huge.sh": "#\n" * 200_000})
    await made.during(many)
    cases = {"files.unseen": ["sh long.sh", "sh huge.sh", "; ".join(f"sh {name}" for name in many)], "": ["sh talk.sh"]}
    assert await wrong(made, cases) == ""


async def test_names_of_leftovers_do_not_hide_a_persons_work(project):
    made = project(ignore="runs/ tmp/", before="runs/1/train.log tmp/notes.md tmp/cache/a.db")
    cases = {
        "files.delete": ["rm -r runs", "rm -r tmp"],
        "runs/1/train.log": ["rm runs/1/train.log"],
        "tmp/cache/a.db": ["rm -r tmp/cache"],
    }
    assert await wrong(made, cases) == ""


async def test_what_is_compiled_beside_its_source_is_output(project):
    made = project("src/a.ts", "*.js", "src/a.js src/b.js")
    assert await wrong(made, {"": ["rm src/a.js"], "files.delete": ["rm src/b.js"]}) == ""


async def test_one_named_file_in_a_container_is_not_unknown(project):
    cases = {"": ["docker exec app rm -f a.txt"], "files.unknown": ["docker exec app rm a.db", "ssh box rm -r a"]}
    assert await wrong(project(), cases) == ""
