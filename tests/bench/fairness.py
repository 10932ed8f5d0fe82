"""What a bystander feels while one party misbehaves. It calls another server of the same relay."""
import contextlib
import http.client
import json
import multiprocessing
import pathlib
import selectors
import signal
import socket
import subprocess
import tempfile
import threading
import time

import loads
from bridges import HERE, Ours, relay
from harness.client import BOTH, encode, initialize, tool_call
from harness.system import DEADLINE, DEMO, MIB, RELAY, in_background

LOUD = str(HERE / "loud_server.py")
INTERVAL = 0.005


class Caller:
    """One connection that is kept open."""

    def __init__(self, web, path):
        self.connection, self.path = http.client.HTTPConnection(web.host, web.port, DEADLINE), path

    def post(self, message, session=None):
        headers = {"Accept": BOTH, **({"Mcp-Session-Id": session} if session else {})}
        self.connection.request("POST", self.path, encode(message), headers)
        response = self.connection.getresponse()
        assert response.status == 202 or b'"result"' in (body := response.read()), body
        response.read()
        return response.headers["Mcp-Session-Id"]

    def begin_sessions(self, count):
        return [self.post(initialize(loads.VERSION)) for _ in range(count)]


def stand_by(caller, session, pipe):
    """A call is due every 5 ms and is timed from then, so a stall counts for all that it delays."""
    due, delays = time.perf_counter(), []
    pipe.send("ready")
    while not pipe.poll(max(due - time.perf_counter(), 0)):
        caller.post(tool_call(1, "echo", message="x"), session)
        delays.append(time.perf_counter() - due)
        due += INTERVAL
    pipe.send(delays)


def watch(report, what, web, trouble):
    """The bystander is a process of its own, so that it does not wait for this interpreter."""
    caller, (ours, theirs) = Caller(web, "/bystander/mcp"), multiprocessing.Pipe()
    standing = multiprocessing.Process(target=stand_by, daemon=True,
                                       args=(caller, *caller.begin_sessions(1), theirs))
    standing.start()
    theirs.close()
    ours.recv()
    trouble()
    time.sleep(0.5)
    ours.send("over")
    delays = ours.recv()
    standing.join()
    memory = web.memory("mcp-relay-fcgi", "mcp-relay-pool") / MIB
    report.add(f"A bystander's p99 in ms: {what}", sorted(delays)[len(delays) * 99 // 100] * 1000,
               f"front and pools then hold {memory:.0f} MiB", None, at_most=50)


def beside(server=LOUD, **entry):
    return relay(server, others={"bystander": {"command": DEMO}}, **entry)


@contextlib.contextmanager
def streams_being_read(web, sessions):
    def read():
        while not over.is_set():
            for key, _ in selector.select(0.05):
                key.fileobj.recv(1 << 16)
            time.sleep(0.01)

    over = threading.Event()
    with contextlib.ExitStack() as stack, selectors.DefaultSelector() as selector:
        for session in sessions:
            connection = stack.enter_context(socket.create_connection((web.host, web.port)))
            loads.open_stream(connection, session)
            selector.register(connection, selectors.EVENT_READ)
        reading = in_background(read)
        try:
            yield
        finally:
            over.set()
            reading.result(DEADLINE)


def operate(web, *arguments):
    subprocess.run([RELAY, *arguments, "--listen", str(web.port)], check=True, capture_output=True)


def loud_servers(report):
    with beside(scope="shared") as web:
        caller = Caller(web, "/mcp")
        first = caller.begin_sessions(9000)[0]
        watch(report, "400 list changes, 9,000 sessions", web,
              lambda: caller.post(tool_call(1, "changes", count=400), first))
        watch(report, "a million lines of standard error", web,
              lambda: caller.post(tool_call(1, "errors", count=1_000_000), first))
    with beside(scope="shared") as web:
        sessions = loads.open_sessions(web, 3000)
        with streams_being_read(web, sessions):
            watch(report, "2,000 list changes, 3,000 streams", web,
                  lambda: sessions[0].post(tool_call(1, "changes", count=2000)).body)
    with beside(scope="broadcast") as web:
        with streams_being_read(web, loads.without_sessions(web, 3000)):
            watch(report, "2,000 lines, 3,000 streams under broadcast", web,
                  lambda: (web.post("/mcp", tool_call(1, "updates", count=2000)).body,
                           time.sleep(3)))


def commands(report):
    with beside(DEMO, scope="shared", maxSessions=100_000) as web:
        last = Caller(web, "/mcp").begin_sessions(100_000)[-1]
        watch(report, "status, sessions and kill, 100,000 sessions", web, lambda: [
            operate(web, *words) for words in (["status"], ["sessions"], ["kill", last])])


def stopped_pool(report):
    with tempfile.TemporaryDirectory() as folder:
        (pools := pathlib.Path(folder, "pools")).mkdir()
        for name in "stopped", "bystander":
            (pools / f"{name}.json").write_text(json.dumps({name: {"command": DEMO}}))
        with contextlib.closing(
                Ours(lambda port: [RELAY, "run", "--config", folder, "--listen", port])) as web:
            session, body = web.session("/stopped/mcp"), encode(tool_call(1, x="x" * MIB))
            (pool := web.part("--name stopped")).send_signal(signal.SIGSTOP)
            try:
                watch(report, "400 calls of 1 MiB arrive for a stopped pool", web,
                      lambda: [session.post(body) for _ in range(400)])
                watch(report, "they wait for it", web, lambda: time.sleep(2))
            finally:
                web.hang_up()
                pool.send_signal(signal.SIGCONT)


def fairness(report, enter, options):
    for part in loud_servers, commands, stopped_pool:
        part(report)
