#!/usr/bin/python3 -IS
"""A stdio server whose tools make trouble: a flood of notifications, or of standard error."""
import json
import sys


def send(**message):
    sys.stdout.write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")


def call(name, arguments):
    for n in range(arguments["count"]):
        if name == "changes":
            send(method="notifications/tools/list_changed")
        elif name == "updates":
            send(method="notifications/resources/updated", params={"uri": f"r://{n}"})
        else:
            sys.stderr.write(f"line {n} of a log\n")


for message in map(json.loads, sys.stdin):
    params = message.get("params", {})
    if message["method"] == "tools/call":
        call(params["name"], params["arguments"])
    if "id" in message:
        send(id=message["id"], result={"protocolVersion": params.get("protocolVersion"),
                                       "capabilities": {}, "content": []})
    sys.stdout.flush()
