"""`python -m tests.fuzz [TARGET]... [LIBFUZZER-OPTION]...`. What it learns and finds stays in `.fuzz/`."""

import importlib
import subprocess
import sys
from pathlib import Path

import atheris

from tests.fuzz import TARGETS


def fuzz(name, options):
    """Never returns, so each target needs a process."""
    with atheris.instrument_imports(include=["sandhost"]):
        target = importlib.import_module(f"tests.fuzz.{name}")
    corpus = Path(".fuzz", name)
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.SEEDS):
        (corpus / f"seed-{number}").write_bytes(seed)

    def mutate(data, most, seed):
        """Half the time a target's own, which keeps the structure that changed bytes would break."""
        return target.mutate(data, seed)[:most] if seed % 2 else atheris.Mutate(data, most)

    options = ["-timeout=10", "-max_len=4096", f"-artifact_prefix={corpus}-", *options]
    atheris.Setup([sys.argv[0], str(corpus), *options], target.check, custom_mutator=mutate)
    atheris.Fuzz()


options = [word for word in sys.argv[1:] if word.startswith("-")]
names = [word for word in sys.argv[1:] if word not in options] or TARGETS
if unknown := set(names) - set(TARGETS):
    sys.exit(f"there is no target {unknown.pop()}; there are: {', '.join(TARGETS)}")
if len(names) == 1:
    fuzz(names[0], options)
failed = [name for name in names if subprocess.run([sys.executable, "-m", "tests.fuzz", name, *options]).returncode]
sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
