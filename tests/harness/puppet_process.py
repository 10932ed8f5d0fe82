"""A stdio server that hands its pipes to the test, and then only lives or dies as told."""
import os
import select
import socket
import sys

control = socket.socket(socket.AF_UNIX)
control.connect(sys.argv[1])
socket.send_fds(control, [str(os.getpid()).encode()], [0, 1, 2])
os.close(1)

# With no events asked for, only the end of the input wakes us.
waiting = select.poll()
waiting.register(0, 0)
waiting.register(control, select.POLLIN)
if control.fileno() in dict(waiting.poll()):
    os._exit(int(control.recv(8) or 0))
