"""An MCP server that runs shell scripts for its caller: the worst that a sandbox must hold."""
import json
import subprocess
import sys

for line in sys.stdin:
    message = json.loads(line)
    result = {"protocolVersion": "2025-11-25", "capabilities": {}}
    if message.get("method") == "tools/call":
        done = subprocess.run(["sh", "-c", message["params"]["arguments"]["script"]], text=True,
                              stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                              stderr=subprocess.STDOUT)
        text = json.dumps([done.returncode, done.stdout.strip()])
        result = {"content": [{"type": "text", "text": text}]}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
