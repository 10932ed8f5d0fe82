"""Usage: server.py ERA LEDGER LABEL

A stdio server whose one tool writes its call's number to the ledger, reports progress, and returns
the number. With the label "faulty" it does, now and then, what the relay must never do. SIGUSR1
makes it flood the relay, and SIGUSR2 stop for good.
"""
import heapq
import json
import os
import select
import signal
import sys
import time

era, ledger_path, label = sys.argv[1:]
faulty = label == "faulty"
ledger = os.open(ledger_path, os.O_WRONLY | os.O_APPEND)
due, cancelled, floods = [], set(), []


def send(**message):
    sys.stdout.write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")


def work(id, params):
    """Yields the seconds to wait."""
    n, steps, size, pause = (params["arguments"][key] for key in ("n", "steps", "size", "pause"))
    fault = {1: "twice", 2: "crossed", 3: "gap", 4: "repeat"}.get(n % 7) if faulty else None

    os.write(ledger, b"%d\n" % n * (2 if fault == "twice" else 1))
    for step in range(1, steps + 1):
        for _ in range({"gap": 0, "repeat": 2}.get(fault, 1) if step == 1 else 1):
            send(method="notifications/progress", params={
                "progressToken": params["_meta"]["progressToken"], "progress": step,
                "message": f"{n} {'x' * size}"})
        yield pause
    send(id=id, result={"resultType": "complete",
                        "content": [{"type": "text", "text": str(n + (fault == "crossed"))}]})


def advance(id, job):
    for pause in job if id not in cancelled else ():
        if pause:
            return heapq.heappush(due, (time.monotonic() + pause, id, job))


def take(method=None, id=None, params=None, **_):
    if method == "tools/call":
        advance(id, work(id, params))
    elif method == "notifications/cancelled":
        cancelled.add(params["requestId"])
    elif method == "initialize" and era != "modern":
        send(id=id, result={"protocolVersion": params["protocolVersion"], "capabilities": {},
                            "serverInfo": {"name": "soak", "version": "1"}})
    elif method == "server/discover" and era != "legacy":
        send(id=id, result={"resultType": "complete", "supportedVersions": ["2026-07-28"],
                            "capabilities": {"tools": {}} if label == "bystander" else {}})
    elif method == "tools/list" and label == "bystander":
        send(id=id, result={"resultType": "complete", "ttlMs": 0, "cacheScope": "public",
                            "tools": [{"name": "work", "inputSchema": {"type": "object"}}]})
    elif method and id is not None:
        send(id=id, error={"code": -32601, "message": "Method not found"})


def flood(_number, _frame):
    """Done from the main loop, so that no line is cut in two."""
    floods.append(True)


def wedge(_number, _frame):
    while True:
        time.sleep(60)


def make_noise():
    for n in range(2000):
        send(method="notifications/tools/list_changed")
        sys.stderr.write(f"noise {n}\n")


def leave_a_descendant():
    """It is in a session of its own, and does not end with the server."""
    if os.fork() == 0:
        os.setsid()
        os.closerange(0, 3)
        os.execvp("sleep", ["sleep", "3600"])


def main():
    leave_a_descendant()
    signal.signal(signal.SIGUSR1, flood)
    signal.signal(signal.SIGUSR2, wedge)
    unread = b""
    while True:
        if select.select([0], [], [], max(due[0][0] - time.monotonic(), 0) if due else None)[0]:
            if not (data := os.read(0, 1 << 16)):
                return
            *lines, unread = (unread + data).split(b"\n")
            for line in lines:
                take(**json.loads(line))
        while due and due[0][0] <= time.monotonic():
            advance(*heapq.heappop(due)[1:])
        if floods and floods.pop():
            make_noise()
        sys.stdout.flush()


try:
    main()
except BrokenPipeError:
    os._exit(0)
