"""Usage: python_login.py URL. The official Python client signs in, and calls the demo's echo.

It prints the link for the person, and reads the address that they were sent back to.
"""
import asyncio
import sys
import urllib.parse

from mcp import ClientSession
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamablehttp_client
from mcp.shared.auth import OAuthClientMetadata


class Storage:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


async def show(link):
    print(link, flush=True)


async def wait_for_person():
    answer = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(input()).query))
    return answer["code"], answer["state"]


async def main(url):
    metadata = OAuthClientMetadata(client_name="Python", redirect_uris=["http://localhost:1/back"])
    auth = OAuthClientProvider(url, metadata, Storage(), show, wait_for_person)
    async with streamablehttp_client(url, auth=auth) as (read, write, *_):
        async with ClientSession(read, write) as session:
            await session.initialize()
            print((await session.call_tool("echo", {"message": "logged in"})).content[0].text)


asyncio.run(main(sys.argv[1]))
