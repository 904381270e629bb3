"""The folders that ship with sandhost: inside the package in a wheel, beside it in a checkout."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
_ROOT = PACKAGE if (PACKAGE / "stdlib_lua").is_dir() else PACKAGE.parent

STDLIB_LUA = _ROOT / "stdlib_lua"
BUNDLED_POLICIES = _ROOT / "scripts"
