#!/usr/bin/python3 -IS
"""A stdio server that makes large results and floods of progress at little cost."""

import functools
import json
import sys

LINE = "A line of a file or of a log, as tools return them, and its line end is escaped\n"


def text_of_size(size):
    return LINE * (size // (len(LINE) + 1))


@functools.cache
def result(text):
    text = text_of_size(text) if isinstance(text, int) else text
    return json.dumps({"content": [{"type": "text", "text": text}]}).encode()


def call(params, out):
    arguments = params["arguments"]
    if params["name"] == "progress":
        line = (b'{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":'
                + json.dumps(params["_meta"]["progressToken"]).encode() + b',"progress":%d}}\n')
        for start in range(0, arguments["steps"], 500):
            out.write(b"".join([line % (step + 1) for step in range(start, start + 500)]))
    return result(arguments.get("size", "done"))


def main(out):
    for message in map(json.loads, sys.stdin):
        if "id" not in message:
            continue
        if message["method"] == "tools/call":
            value = call(message["params"], out)
        else:
            value = json.dumps({
                "protocolVersion": message.get("params", {}).get("protocolVersion"),
                "capabilities": {"tools": {}}, "serverInfo": {"name": "bulk", "version": "1"},
            }).encode()
        id = json.dumps(message["id"]).encode()
        out.writelines([b'{"jsonrpc":"2.0","id":%s,"result":' % id, value, b"}\n"])
        out.flush()


if __name__ == "__main__":
    main(sys.stdout.buffer)
