import importlib
import sys

NAMES = ("hook", "hydra", "acp", "hosting", "guards", "languages", "faults")

for name in sys.argv[1:] or NAMES:
    print(f"\n## {name}")
    importlib.import_module(f"benchmarks.{name}").main()
