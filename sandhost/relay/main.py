"""Run as `python -I -S main.py SETTINGS DATA AGENT EVENT SCOPE [wait]`. It is compiled at each run, so it is short."""

import sys

if __name__ == "__main__":
    # As `import` would, from cached bytecode, but with no search and without the cost of importing `importlib`.
    from _frozen_importlib_external import SourceFileLoader

    client = type(sys)("client")
    client.__file__ = __file__.removesuffix("main.py") + "client.py"
    SourceFileLoader("client", client.__file__).exec_module(client)
    client.relay(*sys.argv[1:])
