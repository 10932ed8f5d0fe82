"""Usage: python_server.py streamable|json|stateless|sse. A server on the official Python SDK.

It listens on loopback, and prints its URL.
"""
import socket
import sys

import uvicorn
from mcp import types
from mcp.server.fastmcp import Context, FastMCP

KIND = sys.argv[1]
server = FastMCP("python", json_response=KIND == "json", stateless_http=KIND == "stateless",
                 log_level="WARNING")


@server.tool()
def echo(text: str) -> str:
    return text


@server.tool()
async def ask(context: Context) -> str:
    await context.report_progress(1, 1)
    question = types.SamplingMessage(role="user", content=types.TextContent(type="text", text="?"))
    return (await context.session.create_message([question], max_tokens=1)).content.text


with socket.create_server(("127.0.0.1", 0)) as listener:
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/{'sse' if KIND == 'sse' else 'mcp'}",
          flush=True)
    app = server.sse_app() if KIND == "sse" else server.streamable_http_app()
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
