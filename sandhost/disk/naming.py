"""Finds the files below a folder that have one of many names, in a single walk."""

import fnmatch
import re
from collections.abc import Iterator

from sandhost.disk.globs import entries
from sandhost.disk.messages import Facts, Named
from sandhost.disk.tally import Survey, Tally
from sandhost.errors import CallFailed

_MOST_NAMED = 500


def named_below(survey: Survey, top: str, globs: tuple[str, ...]) -> Iterator[Named]:
    """Of a folder of output, such as `node_modules`, only the top is looked at. Letter case makes no difference."""
    is_wanted = re.compile("|".join(map(fnmatch.translate, globs)), re.IGNORECASE).match
    waiting, count = [survey.folders.at(top)], 0
    while waiting:
        survey.check_time()
        folder = waiting.pop()
        for entry in entries(folder.path):
            if entry.is_dir(follow_symlinks=False):
                if entry.name != ".git" and not folder.is_output:
                    waiting.append(survey.folders.inside(folder, entry.name))
            elif is_wanted(entry.name):
                if (count := count + 1) > _MOST_NAMED:
                    raise CallFailed(f"more than {_MOST_NAMED} files have those names")
                facts = Facts(entry.path)
                Tally(survey, facts).add(folder, entry.name, entry.stat(follow_symlinks=False))
                yield Named(survey.shown(entry.path), bool(facts.committed), bool(facts.ignored))
