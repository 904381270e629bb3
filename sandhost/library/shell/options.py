"""Tells a command's flags from its operands."""

from sandhost.library.shell import package_managers
from sandhost.library.shell.model import Command, Flags, Word

_KUBE = "-n --namespace --context --cluster --kubeconfig --kube-context -l --selector -o --output -f --filename -c -k"
_CONTAINER = (
    "-e --env --env-file -u --user -w --workdir -v --volume --mount --name -p --publish --network --net --entrypoint"
    " --platform -l --label -h --hostname -m --memory --cpus --gpus --add-host --cap-add --cap-drop --device --restart"
    " --pull --security-opt --shm-size --tmpfs --ulimit --link --pid --ipc --dns --volumes-from --index"
)
_COMPOSE = "-f --file -p --project-name --profile --env-file --project-directory"
_GREP = (
    "-e --regexp -f --file -m --max-count -A --after-context -B --before-context -C --context --include --exclude"
    " --exclude-dir --exclude-from -d --directories"
)

# By program: the options that take the next word as their value. Most programs need no entry.
_VALUED = {
    **package_managers.VALUED,
    "go run": package_managers.VALUED["go"],
    "git": "-C -c --git-dir --work-tree --namespace --config-env --attr-source",
    "git commit": "-m --message -F --file -C -c --author --date",
    "git push": "-o --push-option --repo --receive-pack --exec",
    "git clean": "-e --exclude",
    "git checkout": "-b -B --orphan --conflict --pathspec-from-file",
    "git switch": "-c -C --create --force-create --orphan --conflict",
    "git restore": "-s --source --conflict --pathspec-from-file",
    **dict.fromkeys(("git reset", "git rm"), "--pathspec-from-file"),
    "git worktree": "-b -B --reason --expire",
    "git stash": "-m --message --pathspec-from-file",
    "git log": "-n -S -G --grep --author --since --until",
    "git grep": _GREP,
    "git rebase": "-x --exec --onto",
    "git submodule foreach": "",
    "git bisect run": "",
    "docker": "-H --host -c --context --config -l --log-level",
    **dict.fromkeys(("docker exec", "docker run", "docker container exec", "docker container run"), _CONTAINER),
    **dict.fromkeys(("docker compose exec", "docker compose run"), _CONTAINER),
    "docker compose": _COMPOSE,
    **dict.fromkeys(("kubectl", "kubectl exec", "helm"), f"{_KUBE} --container"),
    "aws": "--profile --region --output --endpoint-url --query --exclude --include",
    "gcloud": "--project --account --zone --region --format --filter",
    "az": "-g --resource-group -n --name --subscription -o --output --query",
    "gh": "-R --repo -X --method -t --title -b --body -f -F -H -D --dir -O",
    "gsutil": "-h -o -u",
    **dict.fromkeys(("grep", "egrep", "fgrep", "zgrep", "rgrep"), _GREP),
    "ugrep": f"{_GREP} -g --glob --iglob -t",
    "rg": f"{_GREP} -g --glob --iglob -t --type -T --type-not --type-add -r --replace --pre -M -j -E --max-depth"
    " --color --sort --ignore-file",
    "ag": "-m --max-count -A -B -C -G --file-search-regex -g --ignore --ignore-dir --depth -p",
    "ack": "-m --max-count -A -B -C -G -g -t --type -T --type-add --type-set --ignore-dir --ignore-file",
    "fd": "-e --extension -t --type -E --exclude -d --max-depth",
    "ls": "-I --ignore --hide -w -T",
    "du": "-d --max-depth --exclude -X --exclude-from -t -B",
    "tree": "-L -I -P",
    "stat": "-c --format --printf",
    "sed": "-e --expression -f --file",
    "awk": "-F -v -f -i --include",
    "jq": "-f --from-file --indent",
    **dict.fromkeys(("head", "tail"), "-n -c --lines --bytes"),
    "sort": "-o --output -k -t -T -S",
    "cut": "-d -f -c -b",
    "read": "-d -p -n -N -t -u",
    "mktemp": "-p",
    "mkdir": "-m --mode",
    **dict.fromkeys(("cp", "mv", "ln"), "-t --target-directory -S --suffix"),
    "install": "-t --target-directory -m --mode -o --owner -g --group",
    "scp": "-i -P -o -F -J -l -c",
    "rsync": "-e --rsh --exclude --include --exclude-from --files-from -f --filter",
    "truncate": "-s --size -r --reference",
    "shred": "-n --iterations -s --size",
    "tar": "-f --file -C --directory --exclude -T -X -I --use-compress-program --to-command",
    "unzip": "-d -x",
    "zip": "-x --exclude -i --include",
    "curl": "-o --output -X --request -H --header -d --data --data-binary --data-raw --data-urlencode --json -F --form"
    " -T --upload-file -u --user -A -e -b -c -w -m -x --proto --retry --cert --key --cacert -K"
    " --url --unix-socket --max-time --connect-timeout --write-out --user-agent --cookie --proxy --resolve -D",
    "wget": "-O --output-document -P --directory-prefix -o --header --post-file --body-file --method",
    "psql": "-c --command -d --dbname -h --host -p --port -U --username -f --file -o -v",
    **dict.fromkeys(("mysql", "mariadb", "mysqladmin"), "-e --execute -u --user -h --host -P --port -D --database"),
    "redis-cli": "-h -p -a -n -u -s -t -r -i -d -X --user --pass --pattern",
    "crontab": "-u",
    "sudo": "-u --user -g --group -h --host -p --prompt -C -D --chdir -R -r -t -T -U",
    "doas": "-u -C",
    "pkexec": "--user",
    **dict.fromkeys(("su", "runuser"), "-c --command -s --shell -g -G -u"),
    "env": "-u --unset -P -a --argv0 -C --chdir -S --split-string",
    "timeout": "-s --signal -k --kill-after",
    "nice": "-n --adjustment",
    "ionice": "-c -n --class --classdata",
    "stdbuf": "-i -o -e",
    "time": "-f --format -o --output",
    "exec": "-a",
    "watch": "-n --interval",
    "flock": "-w --timeout -E -c --command",
    "script": "-c --command",
    **dict.fromkeys(("strace", "ltrace"), "-e -o -p -s -u"),
    "nsenter": "-t --target",
    "systemd-run": "-u --unit -p --property --uid --on-active -E",
    "xvfb-run": "-s -n -e -f",
    "xargs": "-I -n -P -L -d -s -a -E -J -R -S --process-slot-var --max-chars"
    " --max-args --max-procs --delimiter --arg-file",
    "parallel": "-j --jobs -P --max-procs -n --max-args -I -a --arg-file -N -L -S --sshlogin -C --colsep -d --delimiter"
    " --joblog --results --halt --timeout --delay --retries --load --memfree --tagstring --workdir --wd --env --block",
    "hyperfine": "-w --warmup -r --runs -m --min-runs -M --max-runs -p --prepare -s --setup -c --cleanup -S --shell -n"
    " --export-json --export-markdown --export-csv",
    "concurrently": "-n --names -c --prefix-colors -p --prefix -s --success",
    "ssh": "-b -c -D -E -e -F -I -i -J -L -l -m -O -o -p -Q -R -S -W -w",
    "ansible": "-a --args -m -i -u -e",
    "sshpass": "-p -f",
    "dotenv": "-e -f -c",
    "tmux": "-L -S -f -s -t -n -c",
    "screen": "-S",
    "nix-shell": "--run --command",
    **dict.fromkeys(("vagrant ssh", "gcloud compute ssh"), "-c --command"),
    **dict.fromkeys(("heroku run", "fly ssh console"), "-a --app -C --command"),
    **dict.fromkeys(("pipenv run", "pdm run", "hatch run", "bundle exec", "deno eval"), ""),
    **dict.fromkeys(("direnv exec", "mise exec", "aws-vault exec", "ip netns exec", "lxc exec", "adb shell"), ""),
    "sh": "-o +o -O --rcfile --init-file",
    "python": "-c -m -W -X",
    "node": "-e --eval -p --print -r --require --import",
    "perl": "-e -E -I -M",
    "ruby": "-e -r -I",
    "php": "-r -d -f",
    "Rscript": "-e",
}
VALUED = {program: frozenset(options.split()) for program, options in _VALUED.items()}
_HAVE_SUBCOMMANDS = {program.rsplit(" ", count)[0] for program in VALUED for count in range(1, program.count(" ") + 1)}
# Their long options have one dash.
ONE_DASH = {
    *"find terraform tofu terragrunt sqlite3 duckdb go java openssl ffmpeg kill pkill killall".split(),
    "go run",
}
# These take any unique beginning of a long option. An option that begins another comes before it.
_ABBREVIATED = {
    "rm": "--recursive --force",
    **dict.fromkeys(("cp", "mv", "ln"), "--recursive --force --target-directory --no-clobber --backup --suffix"),
    **dict.fromkeys(("chmod", "chown", "chgrp"), "--recursive --reference"),
    "truncate": "--size --reference",
    "tee": "--append",
    "tar": "--remove-files --extract --directory",
    "curl": "--request",
    "wget": "--method --output-document",
    "wipefs": "--all --offset --no-act",
    "make": "--directory --file --makefile --dry-run --just-print",
    "git reset": "--hard --merge --keep",
    "git push": "--force --force-with-lease --mirror --delete --prune --dry-run",
    "git clean": "--force --dry-run --exclude --interactive",
    "git checkout": "--force --conflict --orphan --patch --pathspec-from-file",
    "git switch": "--force --discard-changes --create --force-create --conflict --orphan",
    "git restore": "--staged --worktree --source --conflict --patch --pathspec-from-file",
    "git branch": "--delete --force --move --remotes",
    "git tag": "--delete --force",
    "git rm": "--force --cached --dry-run",
    **dict.fromkeys(("git worktree", "git submodule", "git checkout-index"), "--force"),
    "git gc": "--prune",
    "sed": "--in-place",
    "sort": "--output --compress-program",
}


def full_name(option: str, program: str) -> str:
    if program not in _ABBREVIATED:
        return option
    return next((full for full in _ABBREVIATED[program].split() if full.startswith(option)), option)


def is_subcommand(program: str, word: str) -> bool:
    longer = f"{program} {word}"
    return longer in VALUED or longer in _HAVE_SUBCOMMANDS or (program == "git" and " " not in word)


def _with_counts_joined(words: list[Word], program: str) -> list[Word]:
    """`-j 4` and `-j4` as `-j=4`. The number is optional, so another word after the option is an operand."""
    joined: list[Word] = []
    for word in words:
        if word.text.isdigit() and joined and joined[-1].text in package_managers.COUNTED[program]:
            joined[-1] = word.but(f"{joined[-1].text}={word.text}")
        elif word.text[2:].isdigit() and word.text[:2] in package_managers.COUNTED[program]:
            joined.append(word.but(f"{word.text[:2]}={word.text[2:]}"))
        else:
            joined.append(word)
    return joined


def split(words: list[Word], program: str, flags: Flags, operands_before_rest: int | None = None) -> list[Word]:
    """Adds to `flags` and returns the operands. After so many operands, the rest is left as it is."""
    valued = VALUED.get(program, ())
    operands: list[Word] = []
    remaining = iter(_with_counts_joined(words, program) if program in package_managers.COUNTED else words)
    for word in remaining:
        text = word.text
        if text == "--":
            flags["--"] = True
            return [*operands, *remaining]
        if len(text) < 2 or text[0] != "-" or text[1] == " ":
            operands.append(word)
            if operands_before_rest is not None and len(operands) > operands_before_rest:
                return [*operands, *remaining]
        elif text[1] == "-" or program in ONE_DASH or (text[2:3] == "=" and text[:2] not in valued):
            name, has_value, value = text.partition("=")
            name = full_name(name, program)
            flags.add(name, value if has_value else next(remaining, Word("")).text if name in valued else True)
        else:
            for index, letter in enumerate(text[1:64], 2):
                if f"-{letter}" in valued:
                    flags.add(f"-{letter}", text[index:] or next(remaining, Word("")).text)
                    break
                flags[f"-{letter}"] = True
    return operands


def read_subcommands(command: Command, program: str, words: list[Word]) -> list[Word]:
    """Sets `command.program`, and returns those of `words` that come after it."""
    while program in _HAVE_SUBCOMMANDS:
        flags = Flags()
        rest = split(words, program, flags, 0)
        if not (rest and is_subcommand(program, rest[0].text)):
            break
        command.flags.update(flags)
        command.flags.given += flags.given
        command.operands.append(rest[0])
        program, words = f"{program} {rest[0].text}", rest[1:]
    command.program = program
    return words
