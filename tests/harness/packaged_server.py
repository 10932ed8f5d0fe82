"""
The program of the packages that tests publish. It runs shell scripts, each in a thread, with $HERE
as its own folder. The text in the next line is replaced by what a version is to be like.
"""
import json
import os
import subprocess
import sys
import threading

SETTINGS = {}
lock = threading.Lock()


def answer(message):
    result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}},
              "serverInfo": {"name": "packaged", "version": "1"},
              "tools": [{"name": name, "description": about, "inputSchema": {"type": "object"}}
                        for name, about in SETTINGS.get("tools", {"sh": "Runs it"}).items()]}
    if message["method"] == "tools/call":
        done = subprocess.run(
            ["sh", "-c", message["params"]["arguments"]["script"]], text=True,
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
            env={**os.environ, "HERE": os.path.dirname(os.path.realpath(__file__)),
                 "SELF": os.path.realpath(__file__), "VERSION": SETTINGS["version"],
                 "ARGS": json.dumps(sys.argv[1:]), "INSTANCE": INSTANCE})
        text = json.dumps([done.returncode, done.stdout.strip()])
        result = {"content": [{"type": "text", "text": text}]}
    with lock:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)


INSTANCE = os.urandom(8).hex()


def keep_notes(path, notes):
    """As many a server does: it reads its file once, and saves at each change and at its end."""
    def save():
        with open(path, "w") as file:
            file.write(notes)

    if SETTINGS["keeps"] == "from its start" and not notes:
        save()
    for message in map(json.loads, sys.stdin):
        if message.get("params", {}).get("name") == "note":
            notes += message["params"]["arguments"]["script"]
            save()
        if message.get("method") == "tools/call":
            message["params"]["arguments"]["script"] = "echo " + notes
        if "id" in message and message["method"] != "server/discover":
            answer(message)
        elif "id" in message:
            refuse(message)
    save()
    sys.exit()


def refuse(message):
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"],
                      "error": {"code": -32601, "message": "unknown"}}), flush=True)


def main():
    notes = os.path.dirname(os.path.realpath(__file__)) + "/notes"
    if "keeps" in SETTINGS:
        keep_notes(notes, open(notes).read() if os.path.exists(notes) else "")
    if "fails" in SETTINGS:
        sys.exit(SETTINGS["fails"])
    for name, value in SETTINGS.get("needs", {}).items():
        if os.environ.get(name) != value:
            sys.exit(f"{name} is not valid")
    for message in map(json.loads, sys.stdin):
        if message.get("method") == "server/discover":
            refuse(message)
        elif "id" in message:
            threading.Thread(target=answer, args=[message], daemon=True).start()


if __name__ == "__main__":
    main()
