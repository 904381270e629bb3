"""Which policy owns each slash command."""

from sandhost.policies.policy import CommandSpec, LoadedPolicy
from sandhost.util.logs import log


class Verbs:
    """A verb stays with the policy that has it, through reloads. A free one goes to the first policy in order."""

    def __init__(self) -> None:
        self.owners: dict[str, LoadedPolicy] = {}
        self._refused: set[tuple[str, str]] = set()

    def update(self, policies: list[LoadedPolicy]) -> None:
        by_name = {policy.name: policy for policy in policies}
        owners = {
            verb: by_name[owner.name]
            for verb, owner in self.owners.items()
            if owner.name in by_name and verb in by_name[owner.name].commands
        }
        refused = {
            (policy.name, verb)
            for policy in policies
            for verb in policy.commands
            if owners.setdefault(verb, policy) is not policy
        }
        for name, verb in refused - self._refused:
            log.warning('[%s] the command "%s" belongs to the policy "%s"', name, verb, owners[verb].name)
        self.owners, self._refused = owners, refused

    def specs(self) -> list[CommandSpec]:
        return [owner.commands[verb] for verb, owner in sorted(self.owners.items())]
