"""Have a server run mpirna with this process's arguments, environment, folder and streams, and exit as it does."""

import marshal
import os
import socket
import sys

servers = sys.argv[1].split(",")
rank = int(os.environ.get("OMPI_COMM_WORLD_RANK", 0))
with socket.socket(socket.AF_UNIX) as connection:
    connection.connect(servers[rank % len(servers)])
    socket.send_fds(connection, [b"!"], [0, 1, 2])
    connection.sendall(marshal.dumps((sys.argv[2:], dict(os.environ), os.getcwd())))
    status = connection.recv(1)
sys.exit(status[0] if status else "the rank ended without an exit status")
