"""`maxResultSize` cuts a result, and `read_result` gives the rest in parts."""
import json

import pytest

from harness.approvals import refusal_of
from harness.client import logins, text_of
from harness.scripted import Asker, Scripted, tool

MORE = "mcp-relay/more"
TEXT = "".join(f'{n} é😀"\n' for n in range(1000))


@pytest.fixture
def server(folder):
    return Scripted(folder, "s", [
        tool("work", outputSchema={"type": "object", "required": ["rows"]}),
        tool("exact", outputSchema={"type": "object", "properties": {"a": {"minItems": 9}}})])


def text_result(*texts):
    return {"content": [{"type": "text", "text": text} for text in texts]}


def read_all(client, reader, reply):
    parts = [text_of(reply)]
    while more := reply["result"].get("_meta", {}).get(MORE):
        assert more["id"] in reply["result"]["content"][-1]["text"]
        parts.append(text_of(reply := client.call(reader, **more)))
    return parts


@pytest.mark.parametrize("base, prefix", [("/s", ""), ("/all", "s__")])
def test_the_parts_make_the_whole(serve, server, any_transport, base, prefix):
    client = Asker(serve({"s": server.entry(maxResultSize="1K")}), any_transport, base)
    assert prefix + "read_result" in client.names()
    for reader in prefix + "read_result", "read_result":
        parts = read_all(client, reader, client.call(prefix + "work", result=text_result(TEXT)))
        assert "".join(parts) == TEXT and max(len(part.encode()) for part in parts) <= 1024
    small = client.call(prefix + "work", result=text_result("x" * 1024))["result"]
    assert small["content"] == text_result("x" * 1024)["content"]


def test_it_is_off_by_default(serve, server):
    client = Asker(serve(server.entry()))
    assert "read_result" not in client.names()
    assert text_of(client.call("work", result=text_result(TEXT * 200))) == TEXT * 200


def test_only_its_caller_reads_the_rest(serve, server):
    relay = serve(server.entry(maxResultSize="1K"), logins("ann", "bob"))
    more = Asker(relay.user("ann")).call("work", result=text_result(TEXT))["result"]["_meta"][MORE]
    assert "no such result" in refusal_of(Asker(relay.user("bob")).call("read_result", **more))
    ann = Asker(relay.user("ann"), "stateless")
    assert text_of(ann.call("read_result", **more)) in TEXT
    assert "offset" in refusal_of(ann.call("read_result", id=more["id"], offset=10**9))


def test_structured_content_stays_legal_for_its_schema(serve, server):
    client = Asker(serve(server.entry(maxResultSize="1K")))
    assert ["outputSchema" in each for each in client.result("tools/list")["tools"][:2]] == [
        True, False]
    whole = {"rows": [{"id": n, "text": "é" * 50} for n in range(100)], "count": 100}
    image = {"type": "image", "data": "QUJD" * 1000, "mimeType": "image/png"}
    reply = client.call("work", result={"content": [image], "structuredContent": whole})
    cut = reply["result"]["structuredContent"]
    assert cut["count"] == 100 and 0 < len(cut["rows"]) < 100 and not refusal_of(reply)
    assert all(list(row) == ["id", "text"] for row in cut["rows"])
    assert reply["result"]["content"][0] == image
    first = client.call("read_result", **reply["result"]["_meta"][MORE])
    assert json.loads("".join(read_all(client, "read_result", first))) == whole


def test_a_string_that_was_cut_cannot_be_written_back(serve, server):
    client = Asker(serve(server.entry(maxResultSize="1K")))
    cut = client.call("work", result={"content": [], "structuredContent": {"file": TEXT}})
    again = client.call("work", **cut["result"]["structuredContent"])
    assert "would overwrite" in refusal_of(again)


def test_the_oldest_rest_gives_way_within_a_users_share(serve, server):
    relay = serve(server.entry(maxResultSize="1K"), logins("ann", "bob"))
    ann, bob = Asker(relay.user("ann")), Asker(relay.user("bob"))
    bobs = bob.call("work", result=text_result(TEXT))["result"]["_meta"][MORE]
    anns = [ann.call("work", result=text_result("x" * 3_900_000))["result"]["_meta"][MORE]
            for _ in range(19)]
    assert refusal_of(ann.call("read_result", **anns[0]))
    assert not refusal_of(ann.call("read_result", **anns[-1]))
    assert not refusal_of(bob.call("read_result", **bobs))


def test_a_secret_across_the_cut_is_masked(serve, server):
    client = Asker(serve(server.entry(maxResultSize="1K", env={"KEY": (key := "k" * 20)})))
    reply = client.call("work", result=text_result("x" * 1014 + key + "x" * 100))
    assert "kk" not in "".join(read_all(client, "read_result", reply))
