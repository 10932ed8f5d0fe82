"""Where the programs are, and how to wait for things."""
import concurrent.futures
import os
import pathlib
import select
import shutil
import threading
import time

import psutil

SOURCE = pathlib.Path(__file__).resolve().parents[2]
BUILD = pathlib.Path(os.environ.get("MCP_RELAY_BUILD", SOURCE / "build")).resolve()
RELAY = str(BUILD / "mcp-relay")
DEMO = str(BUILD / "mcp-relay-demo")
NGINX = shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin")
IS_SANITIZED = os.path.exists(DEMO) and b"__asan_init" in pathlib.Path(DEMO).read_bytes()
KIB = 1024
MIB = 1024 * KIB

# Only a test that fails ever waits this long.
DEADLINE = int(os.environ.get("MCP_RELAY_DEADLINE", 60))


def lacking(what):
    """Skips the test, except in CI, where every test must run."""
    import pytest
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"it needs {what}")


def wait_until(condition, what, deadline=DEADLINE):
    """For states that announce themselves by no event, such as a count of descriptors."""
    end = time.monotonic() + deadline
    while not (result := condition()):
        assert time.monotonic() < end, f"gave up waiting until {what}"
        time.sleep(0.01)
    return result


def wait_for_exit(*pids):
    for pid in pids:
        try:
            descriptor = os.pidfd_open(pid)
        except ProcessLookupError:
            continue
        try:
            assert select.select([descriptor], [], [], DEADLINE)[0], f"{pid} is still there"
        finally:
            os.close(descriptor)


def wait_until_reaped(*pids):
    wait_for_exit(*pids)
    wait_until(lambda: not any(map(psutil.pid_exists, pids)), f"{pids} are reaped")


def watch_for_orphans():
    """Returns a function that lists who has since become our child, and reaps the dead ones.

    As the subreaper, we stand in for init. A list of a tree that is made before its root is killed
    would lack what is forked after that.
    """
    known = set(psutil.Process().children())

    def orphans():
        found = set(psutil.Process().children()) - known
        psutil.wait_procs(found, 0)
        return found

    return orphans


def in_background(function, *arguments):
    future = concurrent.futures.Future()

    def work():
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


def in_parallel(function, items):
    return [f.result(3 * DEADLINE) for f in [in_background(function, item) for item in items]]


class Lines:
    """Collects what a pipe delivers, so that a test can wait for a line."""

    def __init__(self, pipe):
        self.text = ""
        self.ended = False
        self.changed = threading.Condition()
        in_background(self._collect, pipe)

    def _collect(self, pipe):
        with pipe:
            for line in pipe:
                with self.changed:
                    self.text += line.decode()
                    self.changed.notify_all()
        with self.changed:
            self.ended = True
            self.changed.notify_all()

    def wait_for(self, text, count=1):
        with self.changed:
            self.changed.wait_for(lambda: self.text.count(text) >= count or self.ended, DEADLINE)
            assert self.text.count(text) >= count, f"no {text!r} in:\n{self.text[-4000:]}"

    def wait_for_end(self):
        with self.changed:
            assert self.changed.wait_for(lambda: self.ended, DEADLINE)
        return self.text
