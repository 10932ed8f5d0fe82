"""A client of the server that runs shell scripts."""
import json
import shlex

from .client import text_of
from .scripted import Asker
from .system import SOURCE

# Not masked, or a test would not see that a key has reached it.
SHELL = {"command": "/usr/bin/python3", "args": [str(SOURCE / "tests/system/shell_server.py")],
         "mask": False}


class Shell(Asker):
    def run(self, script, tool="sh"):
        """Returns the exit status and the output."""
        assert "result" in (reply := self.call(tool, script=script)), reply
        return tuple(json.loads(text_of(reply)))

    def can(self, script):
        return self.run(script)[0] == 0

    def out(self, script, tool="sh"):
        status, output = self.run(script, tool)
        assert status == 0, output
        return output


def python(code):
    return "/usr/bin/python3 -c " + shlex.quote(code)


def connect_to(address, family="AF_UNIX"):
    return python(f"import socket; socket.socket(socket.{family}).connect({address!r})")
