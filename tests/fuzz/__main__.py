"""`python -m tests.fuzz TARGET [LIBFUZZER-OPTION]...`. What it learns and finds stays in `.fuzz/`."""

import importlib
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["sandhost"]):
    target = importlib.import_module(f"tests.fuzz.{sys.argv[1]}")

corpus = Path(".fuzz", sys.argv[1])
corpus.mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(target.SEEDS):
    (corpus / f"seed-{number}").write_bytes(seed)


def mutate(data, most, seed):
    """Half the time a target's own, which keeps the structure that changed bytes would break."""
    return target.mutate(data, seed)[:most] if seed % 2 else atheris.Mutate(data, most)


options = ["-timeout=10", "-max_len=4096", f"-artifact_prefix={corpus}-", *sys.argv[2:]]
atheris.Setup([sys.argv[0], str(corpus), *options], target.check, custom_mutator=mutate)
atheris.Fuzz()
