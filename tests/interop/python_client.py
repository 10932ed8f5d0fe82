"""Usage: python_client.py SCENARIO URL. Prints the name of each step that passes.

In the place of the URL there may be a command line, as a JSON list.

It runs under a Python that has the official SDK, of any release from 1.9 on. Whatever the SDK logs
as a warning or worse fails it.
"""
import asyncio
import contextlib
import json
import logging
import os
import sys
import warnings

from mcp import ClientSession, StdioServerParameters, types
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamablehttp_client

complaints = []


class Complaints(logging.Handler):
    def emit(self, record):
        complaints.append(self.format(record))


async def sample(context, params):
    text = f"sampled <{params.messages[0].content.text}>"
    return types.CreateMessageResult(role="assistant", model="test",
                                     content=types.TextContent(type="text", text=text))


async def on_message(message):
    if isinstance(message, Exception):
        complaints.append(repr(message))


def transport(url):
    if not url.startswith("["):
        return (sse_client if url.endswith("/sse") else streamablehttp_client)(url)
    command, *args = json.loads(url)
    return stdio_client(StdioServerParameters(command=command, args=args, env=dict(os.environ)))


@contextlib.asynccontextmanager
async def connect(url):
    async with transport(url) as (read, write, *_):
        async with ClientSession(read, write, sampling_callback=sample,
                                 message_handler=on_message) as session:
            await session.initialize()
            yield session


async def text_of(session, tool, arguments, **options):
    result = await session.call_tool(tool, arguments, **options)
    assert not result.isError, result
    return "\n".join(part.text for part in result.content)


async def progress_of(session, tool, arguments):
    seen = []

    async def on_progress(progress, total, message):
        seen.append(progress)

    await text_of(session, tool, arguments, progress_callback=on_progress)
    return seen


async def everything(session):
    assert "echo" in [tool.name for tool in (await session.list_tools()).tools]
    assert await text_of(session, "echo", {"message": "é\u2028😀"}) == "Echo: é\u2028😀"
    sums = await asyncio.gather(
        *(text_of(session, "get-sum", {"a": a, "b": 100}) for a in range(5)))
    assert all(f"is {100 + a}" in text for a, text in enumerate(sums))
    yield "tools"

    uri = (await session.list_resources()).resources[0].uri
    assert (await session.read_resource(uri)).contents[0].uri == uri
    yield "resources"

    assert (await session.get_prompt("simple-prompt")).messages
    yield "prompts"

    assert await progress_of(session, "trigger-long-running-operation",
                             {"duration": 0.3, "steps": 3}) == [1, 2, 3]
    yield "progress"

    assert "sampled <" in await text_of(session, "trigger-sampling-request", {"prompt": "hello"})
    yield "sampling"


async def fixture(session):
    assert await text_of(session, "test_simple_text", {})
    yield "tools"

    assert len(await progress_of(session, "test_tool_with_progress", {})) == 3
    yield "progress"

    assert "sampled <hello>" in await text_of(session, "test_sampling", {"prompt": "hello"})
    yield "sampling"


async def lists(session):
    for item in (*(await session.list_tools()).tools, *(await session.list_prompts()).prompts,
                 *(await session.list_resources()).resources,
                 *(await session.list_resource_templates()).resourceTemplates):
        yield item.name


async def main(scenario, url):
    async with connect(url) as session:
        async for step in globals()[scenario](session):
            print(step, flush=True)
        assert not complaints, complaints


if __name__ == "__main__":
    warnings.simplefilter("ignore", DeprecationWarning)
    logging.getLogger().addHandler(Complaints(logging.WARNING))
    asyncio.run(main(*sys.argv[1:]))
