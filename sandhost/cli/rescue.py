"""The commands that must work when a package is missing, even click. They are the ones that a refusal recommends."""

import sys

from sandhost.adapters.agents.dialects import AGENTS
from sandhost.doctor import package_findings
from sandhost.home import Home
from sandhost.install import administering
from sandhost.install.wiring import uninstall
from sandhost.packages import BrokenPackage
from sandhost.relay import control
from sandhost.util.text import one_line


def rescue(arguments: list[str], broken: list[BrokenPackage]) -> None:
    words = [word for word in arguments if word != "--project"]
    in_project = words != arguments
    match words:
        case ["doctor"]:
            for finding in package_findings(broken):
                print(f"{finding.level:4}  {one_line(finding.text)}")
            sys.exit(1)
        case ["uninstall", agent] if agent in AGENTS or (agent == "hydra" and not in_project):
            for line in uninstall(agent, in_project):
                print(one_line(line))
        case ["uninstall", agent, "--managed"] | ["uninstall", "--managed", agent] if not in_project:
            for line in administering.uninstall(agent):
                print(one_line(line))
        case ["stop"] if all(package.name != "platformdirs" for package in broken):
            control.stop(Home.locate())
        case _:
            print(one_line(f"sandhost: {broken[0]}; run `{broken[0].mend}`"), file=sys.stderr)
            # Agents take 2 from a hook as a refusal, and 1 as no objection.
            sys.exit(2 if words[:1] == ["hook"] else 1)
