"""The options of package managers and build tools that take the next word as their value."""

_INDEX = "-i --index-url --extra-index-url -f --find-links --trusted-host --cache-dir --proxy --cert --timeout"
_PIP = (
    f"{_INDEX} -r --requirement -c --constraint -e --editable -t --target --prefix --root --src --platform --python"
    " --python-version --implementation --abi --no-binary --only-binary --upgrade-strategy -C --config-settings"
    " -d --dest -w --wheel-dir --log --retries --report --format --exclude --group --progress-bar --client-cert"
)
_UV = (
    f"{_INDEX} --index --default-index -p --python --project --directory --config-file --env-file --extra --group"
    " --only-group --no-group --package --with --with-editable --with-requirements --from --color --link-mode"
    " --resolution --prerelease --exclude-newer -P --upgrade-package --reinstall-package"
)
_NPM = (
    "--prefix -C -w --workspace --registry --tag --cache --userconfig --globalconfig --loglevel --omit --include --otp"
    " --access --scope --before --depth --location --script-shell --install-strategy --pack-destination --audit-level"
    " --package --save-prefix --cpu --os"
)
_PNPM = (
    "-C --dir --prefix -F --filter --filter-prod --registry --reporter --loglevel --store-dir --virtual-store-dir"
    " --lockfile-dir --modules-dir --global-dir --workspace-concurrency --resume-from --tag --access --otp --depth"
    " --package --pack-destination --publish-branch --audit-level"
)
_YARN = (
    "--cwd --registry --cache-folder --modules-folder --global-folder --mutex --network-timeout --network-concurrency"
    " --tag --access --otp --new-version --mode --package --from --include --exclude -j --jobs"
)
_BUN = "--cwd --filter -F --config --env-file --preload --registry --cache-dir --backend --omit --shell --elide-lines"
_POETRY = "-C --directory -P --project -G --group -E --extras --with --without --only --source --python --platform"
_CONDA = "-n --name -p --prefix -c --channel --file --clone --cwd --solver"
_APT = "-o --option -t --target-release --default-release -c --config-file -a --host-architecture"
_MAKE = (
    "-C --directory -f --file --makefile -I --include-dir -o --old-file --assume-old -W --what-if --new-file"
    " --assume-new -E --eval"
)

VALUED = {
    "pip": _PIP,
    **dict.fromkeys(("uv run", "uv tool run", "uvx"), f"{_UV} -w"),
    **dict.fromkeys(
        ("uv", "uv tool"),
        f"{_UV} -r --requirement --requirements -c --constraint --constraints --override --overrides -e -t --target"
        " --prefix -o --output-file --out-dir --optional --script --branch --tag --rev --python-version --name",
    ),
    **dict.fromkeys(("pipx", "pipx run"), "--spec --python --pip-args -i --index-url --suffix --preinstall"),
    "poetry": f"{_POETRY} -f --format -o --output -r --repository -u --username -p --password",
    "poetry run": _POETRY,
    "pipenv": "--python -r --requirements -e --editable -i --index --categories",
    "pdm": "-p --project -G --group -L --lockfile --venv -e --editable --without",
    **dict.fromkeys(("conda", "mamba", "micromamba"), f"{_CONDA} -f -r --root-prefix"),
    **dict.fromkeys(("conda run", "mamba run", "micromamba run"), _CONDA),
    "npm": _NPM,
    "npm exec": f"{_NPM} -c --call",
    "npx": f"{_NPM} -p -c --call",
    **dict.fromkeys(("pnpm", "pnpm exec", "pnpm dlx"), _PNPM),
    **dict.fromkeys(("yarn", "yarn exec"), _YARN),
    "yarn dlx": f"{_YARN} -p",
    "bun": f"{_BUN} -e --eval -p --print -r",
    **dict.fromkeys((f"bun {each}" for each in "run install i add remove rm update publish pm".split()), _BUN),
    "bun test": f"{_BUN} -t --test-name-pattern --timeout --reporter --rerun-each",
    "bun build": f"{_BUN} --outdir --outfile --target --format -e --external",
    **dict.fromkeys(("bun x", "bunx"), f"{_BUN} -p --package"),
    "cargo": "-p --package --manifest-path --target --target-dir -F --features --bin --example --test --bench --profile"
    " -j --jobs --config -Z -C --color --message-format --exclude --git --branch --tag --rev --path --root --registry"
    " --index --vers --rename --name --edition --vcs --token",
    "go": "-C -o -p -tags -ldflags -gcflags -asmflags -mod -modfile -buildmode -pkgdir -overlay -exec -run -skip -bench"
    " -benchtime -count -cpu -fuzz -fuzztime -parallel -timeout -coverprofile -covermode -coverpkg -cpuprofile"
    " -memprofile -f -go -require -replace -dropreplace",
    "gem": "-v --version -s --source -i --install-dir -n --bindir --platform -P --trust-policy --config-file --host -k"
    " --key --otp -o --output -C",
    "bundle": "--gemfile --path -j --jobs -r --retry --with --without -g --group -s --source --git --branch",
    "composer": "-d --working-dir --repository -s --stability --format",
    **dict.fromkeys(("apt", "apt-get", "aptitude"), _APT),
    **dict.fromkeys(
        ("dnf", "yum"), "-c --config --enablerepo --disablerepo --repo --installroot --releasever --setopt -x --exclude"
    ),
    "apk": "-X --repository -p --root -t --virtual --arch --cache-dir",
    "brew": "--appdir --cc --env --file --os --arch",
    "make": _MAKE,
    "just": "-f --justfile -d --working-directory --shell --dotenv-path --dotenv-filename -E",
    "cmake": "-S -B -G -D -U -C -T -A -P --build --install --target -t --config --preset --prefix --toolchain",
    "ninja": "-C -f -j -k -l -d -t -w",
    **dict.fromkeys(("mvn", "mvnw"), "-f --file -P --activate-profiles --projects -s --settings -T --threads -D"),
    **dict.fromkeys(
        ("gradle", "gradlew"), "-p --project-dir -b --build-file -x --exclude-task -I --init-script -P -D --tests"
    ),
    "dotnet": "-c --configuration -f --framework -o --output -r --runtime --project -s --source -v --verbosity",
}
# These take the next word only if it is a number.
COUNTED = {"make": ("-j", "--jobs", "-l", "--load-average"), "cmake": ("-j", "--parallel")}
