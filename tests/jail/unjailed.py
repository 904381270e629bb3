"""A fork server on a system where the jail is accepted and has no effect."""

from sandhost.worker import confine, forkserver


def main():
    confine._prepare_linux = confine._prepare_macos = lambda: lambda address_space: None
    forkserver.main()
