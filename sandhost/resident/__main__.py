import socket
import sys
from pathlib import Path

from sandhost.jail.launch import launch_ahead


def main() -> None:
    launch_ahead()
    import uvloop

    from sandhost.home import Home
    from sandhost.resident.server import Server
    from sandhost.util.logs import log_to_file

    home = Home(Path(sys.argv[1]), Path(sys.argv[2]))
    log_to_file(home.host_log)
    uvloop.run(Server(home).serve(socket.socket(fileno=sys.stdin.fileno())))


main()
