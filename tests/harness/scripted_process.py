"""Usage: scripted_process.py FILE

A stdio server that is what FILE says at its start: see scripted.py. It appends each message that it
gets to FILE.heard, and its pid to FILE.starts.
"""
import json
import os
import sys
import time

path = sys.argv[1]
with open(path) as file:
    script = json.loads(os.path.expandvars(file.read()))
with open(path + ".starts", "a") as file:
    print(os.getpid(), file=file)
if script.get("fails"):
    sys.exit(3)
while script.get("gate") and not os.path.exists(script["gate"]):
    time.sleep(0.01)

LISTS = {"tools/list": "tools", "prompts/list": "prompts", "resources/list": "resources",
         "resources/templates/list": "resourceTemplates"}
heard = open(path + ".heard", "a", buffering=1)
calls, client = [], {}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def capabilities():
    offered = {key: {"listChanged": True} for key in ("tools", "prompts", "resources")
               if key in script}
    if "resources" in offered:
        offered["resources"]["subscribe"] = True
    return {"logging": {}, **offered, **script.get("capabilities", {})}


def page_of(key, cursor):
    items = [item for item in script[key] if item.get("needs", "") in ("", *client)]
    size, start = script.get("pageSize", len(items) or 1), int(cursor or 0)
    page = {key: items[start:start + size]}
    if script.get("modern"):
        page.update(ttlMs=1000, cacheScope="public")
    if start + size < len(items) or script.get("loops"):
        page["nextCursor"] = str(start + size if start + size < len(items) else 0)
    return page


def call(params):
    """Its arguments say what else it does: "become", "say", and "result"."""
    arguments = params.get("arguments", {})
    calls.append(params["name"])
    script.update(arguments.get("become", {}))
    for message in arguments.get("say", []):
        send(**message)
    report = {"server": os.path.basename(path), "name": params["name"], "calls": len(calls),
              "key": os.environ.get("KEY")}
    return arguments.get("result", {"content": [{"type": "text", "text": json.dumps(report)}]})


def answer(method, params):
    info = {"name": "scripted", "version": "1"}
    more = {key: script[key] for key in ("instructions",) if key in script}
    declared = params.get("_meta", {}).get("io.modelcontextprotocol/clientCapabilities")
    if method == "initialize" or declared is not None:
        client.clear()
        client.update(params.get("capabilities", declared))
    if method == "initialize" and not script.get("modern"):
        return {"protocolVersion": params["protocolVersion"], "capabilities": capabilities(),
                "serverInfo": info, **more}
    if method == "server/discover" and script.get("modern"):
        return {"supportedVersions": ["2026-07-28"], "capabilities": capabilities(), **more,
                "_meta": {"io.modelcontextprotocol/serverInfo": info}}
    if LISTS.get(method) in script:
        return page_of(LISTS[method], params.get("cursor"))
    if method == "tools/call":
        return call(params)
    if method == "resources/read":
        return {"contents": [{"uri": params["uri"], "text": os.path.basename(path)}]}
    if method in ("prompts/get", "completion/complete", "resources/subscribe",
                  "resources/unsubscribe", "logging/setLevel", "ping"):
        return {"server": os.path.basename(path), "params": params}
    return script.get("answers", {}).get(method)


for line in sys.stdin:
    heard.write(line)
    message = json.loads(line)
    method, params = message.get("method"), message.get("params", {})
    if not method or "id" not in message or method in script.get("ignores", ()):
        continue
    if method == "subscriptions/listen" and script.get("modern"):
        send(method="notifications/subscriptions/acknowledged", params={
            "notifications": params["notifications"],
            "_meta": {"io.modelcontextprotocol/subscriptionId": message["id"]}})
    elif method in script.get("refuses", {}):
        send(id=message["id"], error={"code": -32000, "message": script["refuses"][method]})
    elif (result := answer(method, params)) is None:
        send(id=message["id"], error={"code": -32601, "message": "Method not found"})
    else:
        send(id=message["id"], result={**({"resultType": "complete"} if script.get("modern")
                                          else {}), **result})
