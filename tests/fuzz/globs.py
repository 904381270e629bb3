"""A pattern on the first line, and a path on the second. A pattern covers no more and no less than it says."""

from fnmatch import fnmatchcase

from sandhost.library.globs import escaped, names_file
from sandhost.library.path import contains, normalise
from sandhost.library.patterns import covered
from tests.fuzz.texts import mutator, text_of
from tests.guards.calls import HOME, ROOT

PATTERNS = r"secrets/ db/*.sql ./renders /var/** ~/notes ../a **/{a,b?}.[!c-e] \[id\].tsx !a *".split()
PATHS = ["secrets/a", "db/A.sql", "/var/lib/a", "~/notes/é", "../a", "src/b1.f", "[id].tsx", "{a,b}/*?"]
SEEDS = [f"{pattern}\n{path}".encode() for pattern in PATTERNS for path in PATHS]
mutate = mutator(SEEDS)


def _covers(patterns, path, **options):
    return bool(covered(patterns, [path], {"root": ROOT, "home": HOME, **options}))


def _check_grant(glob, path):
    """As in `read:GLOB`."""
    assert names_file(escaped(path), path)
    assert not any(names_file(escaped(path), other) for other in (path + "x", path[:-1], f"{path}/x"))
    assert contains(ROOT, path) or not names_file(f"{ROOT}/{glob}", path)
    if not set(glob) & set("/[{") and "**" not in glob:
        name = path.rpartition("/")[2]
        assert names_file(glob, name) == fnmatchcase(name, glob)


def check(data):
    pattern, _, path = text_of(data[:200]).partition("\n")
    path = normalise(path, ROOT, HOME)
    _check_grant(pattern, path)
    try:
        _check_setting(pattern, path)
    except ValueError as error:
        # Only braces can make so short a pattern too large.
        if not (str(error).startswith("pattern too large") and pattern.count("{") > 3):
            raise


def _check_setting(pattern, path):
    is_covered, is_freed = _covers([pattern], path), _covers([pattern], path, loosens=True)
    assert is_covered or not is_freed
    assert not is_covered or _covers([pattern], f"{path.rstrip('/')}/below")
    assert not is_covered or _covers([pattern], path, whole=True)
    assert not _covers([pattern, f"!{pattern.strip()}"], path)
    if is_freed and not set(pattern) & set("/~"):
        assert contains(ROOT, path)
