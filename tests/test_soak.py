import os
import subprocess
import sys

import pytest

from tests.support.home import ROOT
from tests.support.postgres import INITDB

ISOLATED = ROOT / "benchmarks/isolated"


@pytest.mark.skipif(sys.platform != "linux", reason="it needs namespaces")
@pytest.mark.timeout(400)
def test_a_short_soak_finds_no_violation():
    if subprocess.run([ISOLATED, "true"]).returncode:
        pytest.skip("unshare with user namespaces, or ip, is not installed")
    command = [ISOLATED, sys.executable, "-m", "benchmarks.soak", "--seconds", "20", "--events", "10000"]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | {"SEED": "1"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "crash_database" in done.stdout or not INITDB
