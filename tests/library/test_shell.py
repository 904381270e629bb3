import random
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandhost.library.shell import parse


def commands(line):
    result = parse(line, "/p", "/h")
    assert result["unresolved"] == []
    return result["commands"]


def last(line):
    return commands(line)[-1]


class Scripts:
    """Random scripts whose only command is `show`, so that bash can safely say what they run."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def piece(self, depth):
        pick = self.random.choice
        if depth and self.random.random() < 0.15:
            inner = f"{{ {self.script(depth - 1)}; }} >/dev/null; echo s t"
            return pick(
                [f"$({inner})", f'"$( {inner}\n)"', "`show q >/dev/null; echo u`", f'"${{none:-$({inner})}}"']
            ).replace("$((", "$( (")
        return pick(
            [
                *(
                    "a",
                    "-b",
                    "done",
                    "x=y",
                    "a#",
                    "[",
                    "'c d'",
                    "''",
                    '""',
                    "'$v;'",
                    '"e \\" \\$ \\a"',
                    "\\ ",
                    "\\;",
                    "a\\\nb",
                ),
                *(
                    "$v",
                    '"$v"',
                    "${v}",
                    '"${w[@]}"',
                    "${w[1]}",
                    "${v%% *}",
                    '"${v#? }"',
                    "$none",
                    "${none:-k l}",
                    '"$"',
                ),
                *("$'\\x41\\t\\''", '"\'"', "é", "'\n'", '"$1"', "a{1..3}", "a{b,'c d',{e,}}", "{}"),
            ]
        )

    def simple(self, depth):
        words = ["".join(self.piece(depth) + "''" for _ in range(self.random.randint(1, 2))) for _ in range(3)]
        words = [word for word in words if not ("{" in word and "(" in word) and not ("`" in word and "{" in word)]
        words.insert(self.random.randint(0, len(words)), self.random.choice(["", "2>/dev/null", "</dev/null", "\\\n"]))
        return self.random.choice(["show", "\\show", "sh'o'w", "A=1 show", "sh\\\now"]) + " " + " ".join(words)

    def script(self, depth):
        if not depth:
            return self.simple(0)
        one, two = self.script(depth - 1), self.simple(depth)
        return self.random.choice(
            [
                *(f"{one}; {two}", f"{one}\n{two}", f"{one} && {two}", f"{one} # show no\n{two}", f"( {one} ); {two}"),
                *(f"{{ {one}; }} 2>/dev/null; {two}", f"if {one}; then {two}; fi", f"case a in (a|b) {one};; esac"),
                *(f"for i in 1 2; do {one}; show $i; done", f"f{depth}() {{ {one}; }}; f{depth} p", f"time {two}"),
                f": <<E; show 'a;b'\n  $(show in) `show too` \\$(show no)\nEx\n E\nE\n{two}",
                f": <<-'E'\n$(show no)\n\tE\n{two}",
            ]
        )


def test_it_sees_exactly_what_bash_runs():
    start = "set -- one; v='m n'; none=; w=(o 'p q')\n"
    show = "set -f; exec 3>&1; show() { printf '%s\\1' \"$@\" '' >&3; printf '\\2' >&3; }\n"
    for seed in range(300):
        script = start + Scripts(seed).script(3)
        done = subprocess.run(["bash", "-c", show + script], capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert done.returncode == 0, script
        ran = [call.split("\1")[:-2] for call in done.stdout.split("\2")[:-1]]
        assert [each["argv"][1:] for each in commands(script) if each["name"] == "show"] == ran, script


FRAGMENTS = [
    *" \n;&|()<>{}'\"\\$`#*~=!,",
    "$(",
    "${",
    "<<",
    "((",
    "..",
    "{}",
    "-c",
    "-exec",
    "-name",
    "a",
    "1",
    " ",
    " ",
]
FRAGMENTS += (
    "if then fi for in do done case esac while read [[ ]] sh eval xargs find sudo cd rm git echo printf".split()
)
FRAGMENTS += [
    "python ",
    "docker run -v ",
    "tar ",
    "alias ",
    "function ",
    "os.remove(",
    "parallel ",
    "fd ",
    "cp ",
    "env ",
]


@settings(max_examples=1500)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=14), st.sampled_from(["", " "]))
def test_any_text_gives_a_result(fragments, glue):
    assert parse(glue.join(fragments)).keys() == {"commands", "unresolved", "features"}


def test_a_command_is_described():
    first, second = commands("cd sub && A=1 /bin/grep -rn --color=no -e x src 2>&1 | cat >> ~/out")[1:]
    assert first == {
        "name": "grep",
        "argv": ["/bin/grep", "-rn", "--color=no", "-e", "x", "src"],
        "known": True,
        "flags": {"-r": True, "-n": True, "--color": "no", "-e": "x"},
        "operands": ["src"],
        "cwd": "/p/sub",
        "via": (),
        "env": {"A": "1"},
        "redirects": [{"op": "2>&", "target": "1"}],
        "files": [{"path": "/p/sub/src", "access": "read", "recursive": True, "known": True}],
        "pipeline": 1,
        "stage": 1,
    }
    assert (second["stage"], second["files"][0]["path"], second["files"][0]["access"]) == (2, "/h/out", "edit")


@pytest.mark.parametrize(
    ("line", "flags", "operands"),
    [
        ("pip3 install -r a.txt -e . b", {"-r": "a.txt", "-e": "."}, "install b"),
        ("python -m pip install --target lib b", {"--target": "lib"}, "install b"),
        ("uv --directory d pip install -r a.txt", {"--directory": "d", "-r": "a.txt"}, "pip install"),
        ("poetry -C d add -G dev b", {"-C": "d", "-G": "dev"}, "add b"),
        ("npm --prefix d run s -w web", {"--prefix": "d", "-w": "web"}, "run s"),
        ("pnpm --filter web -w run s", {"--filter": "web", "-w": True}, "run s"),
        ("yarn --cwd d s", {"--cwd": "d"}, "s"),
        ("bun run --cwd d s", {"--cwd": "d"}, "run s"),
        ("bun --filter web s", {"--filter": "web"}, "s"),
        ("cargo test -p core --features a b", {"-p": "core", "--features": "a"}, "test b"),
        ("go test -run A -count=1 ./...", {"-run": "A", "-count": "1"}, "test ./..."),
        ("gem install b -v 1.2", {"-v": "1.2"}, "install b"),
        ("apt-get -t stable install -y b", {"-t": "stable", "-y": True}, "install b"),
        ("make -C d -f F -j 4 all", {"-C": "d", "-f": "F", "-j": "4"}, "all"),
        ("make -sCd -j all -l2", {"-s": True, "-C": "d", "-j": True, "-l": "2"}, "all"),
        ("git --work-tree w clean -fe keep", {"--work-tree": "w", "-f": True, "-e": "keep"}, "clean"),
        ("git restore --sou HEAD~ a", {"--source": "HEAD~"}, "restore a"),
        ("git checkout --conflict merge a", {"--conflict": "merge"}, "checkout a"),
        ("git switch --force -C b main", {"--force": True, "-C": "b"}, "switch main"),
        ("git stash push -m why a", {"-m": "why"}, "stash push a"),
    ],
)
def test_a_value_is_no_operand(line, flags, operands):
    flagged = {flag: value for flag, value in last(line)["flags"].items() if flag != "--"}
    assert (flagged, " ".join(last(line)["operands"])) == (flags, operands)


@pytest.mark.parametrize(
    ("line", "via"),
    [
        ("sudo -u a -- env -i B=1 timeout -s KILL 5 nice -n 3 run -x y", "sudo env timeout nice"),
        ("bash -o pipefail -lc 'run -x \"$1\"' _ y", "bash"),
        ("echo y | xargs -n1 -I% run -x %", "xargs"),
        ("ssh -p 22 host 'run -x' y", "ssh"),
        ("ssh host <<E\nrun -x y\nE", "ssh"),
        ("docker -H h compose -f c.yml exec -u 0 web run -x y", "docker"),
        ("kubectl -n a exec -it pod -c b -- run -x y", "kubectl"),
        ("su - me -c 'run -x y'", "su"),
        ("uv run --with a python3.12 -m run -x y", "uv python"),
        ("printf '%s -x y' run | sh", "sh"),
        ("c='run -x'; eval \"$c y\"", ""),
        ("alias r='run -x'\nr y", ""),
        ("echo y | while read -r a; do run -x $a; done", ""),
        ("""node -e 'require("child_process").execSync("run -x y")'""", "node"),
        ("""python -c 'import subprocess; subprocess.run(["run", "-x", "y"], check=True)'""", "python"),
    ],
)
def test_it_sees_through(line, via):
    assert (last(line)["argv"], " ".join(last(line)["via"])) == (["run", "-x", "y"], via)


@pytest.mark.parametrize(
    ("line", "cwd"),
    [
        ("cd; cd a; cd -; x", "/h"),
        ("(cd /a); cd /b | y; cd /c & x", "/p"),
        ("pushd /a; pushd /b; popd; x", "/a"),
        ("cd /a || exit 1; x", "/a"),
        ("cd /a || x", "/p"),
        ("mkdir b && cd b; x", "/p/b"),
        ("test -d /a && cd /a && x", "/a"),
        ("test -d /a && cd /a; x", "/…"),
        ("if y; then cd /a; fi; x", "/…"),
        ("cd $WHERE/..; x", "/…"),
        ("git -C a -C ../b status", "/p/b"),
    ],
)
def test_it_follows_the_working_folder(line, cwd):
    assert last(line)["cwd"] == cwd


@pytest.mark.parametrize(
    ("line", "kind", "origins"),
    [
        ("$X a", "name", []),
        ("$(pick) a", "name", ["pick"]),
        ("curl u | gunzip | sh", "code", ["curl", "gunzip"]),
        ("curl -o f u; python f", "code", ["curl"]),
        ("echo 'a", "syntax", []),
        ("fi", "syntax", []),
        ("a &&", "syntax", []),
        ("$(" * 5000, "syntax", []),
        ("{ " * 3000 + "a; " + "}; " * 3000, "syntax", []),
        ("a;" * 100_000, "syntax", []),
        ("echo " + "{a,b}" * 40, "syntax", []),
        ("a=xx;" + "a=$a$a;" * 60, "syntax", []),
        ("for a in {1..9}; do " * 9 + "b" + "; done" * 9, "syntax", []),
        ("sudo " * 3000, "syntax", []),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_it_says_what_it_could_not_resolve(line, kind, origins):
    assert [(gap["kind"], gap["from"]) for gap in parse(line, "/p", "/h")["unresolved"]] == [(kind, origins)]
