import importlib
import sys

import uvloop

from benchmarks.inputs import SEED

NAMES = "hook shim throughput hydra filters commands disk redaction tasks matrix growth log acp hosting faults".split()

print(f"SEED={SEED}")
for name in sys.argv[1:] or NAMES:
    print(f"\n## {name}", flush=True)
    uvloop.run(importlib.import_module(f"benchmarks.{name}").main())
