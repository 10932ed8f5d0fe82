"""Payloads arrive unchanged, and what cannot be passed on costs one call at most."""
import base64
import json
import os
import random

import pytest

from harness.client import (
    first_data, first_message, notification, request, result, text_of, tool_call)
from harness.system import DEADLINE, MIB, in_background

PAYLOAD = ('{"z":123456789012345678901234567890,"a":1.10,"e":1E+2,"s":"\\u00e9\\/\\ud800 é😀",'
           '"z":[ -0 ,\t{"id":1,"method":"x"}],"":"\\u0000"}').encode()


def padded(template, size):
    return template.replace(b"PAD", b"x" * (size - len(template) + 3))


def test_a_payload_is_the_same_bytes_both_ways(play, transport):
    _, session, server = play(transport)
    call = session.begin(b'{"params":%s, "method":"a\\/b","id":"x","jsonrpc":"2.0"}' % PAYLOAD)
    assert server.read_line() == b'{"params":%s, "method":"a\\/b","id":2,"jsonrpc":"2.0"}' % PAYLOAD
    server.send(b'{"result":%s,"jsonrpc":"2.0","id":2}' % PAYLOAD)
    assert first_data(call) == b'{"result":%s,"jsonrpc":"2.0","id":"x"}' % PAYLOAD


def test_an_indented_body_with_a_bom_is_one_line_for_the_server(play):
    _, session, server = play()
    message = notification("n", {"text": "a\nb", "list": [1, 2]})
    body = json.dumps(message, indent=2).replace("\n", "\r\n").encode()
    session.post(b"\xef\xbb\xbf" + body + b"\r\n")
    assert server.read_line() == body.replace(b"\r\n", b"  ")


def test_ten_mib_pass_each_way_while_the_server_writes_and_is_written_to(play, transport):
    _, session, server = play(transport)
    data = base64.b64encode(random.Random(1).randbytes(10 * MIB * 3 // 4)).decode()
    image = {"content": [{"type": "image", "mimeType": "image/png", "data": data}]}

    first, first_id = session.begin(tool_call(1)), server.read()["id"]
    second = session.begin(tool_call(2, data=data[::-1]))
    received = in_background(first_message, first)
    # The server reads none of the second call until it has written all of the first reply.
    server.send(result(first_id, image))
    assert received.result(DEADLINE) == result(1, image)
    assert server.answer()["params"]["arguments"]["data"] == data[::-1]
    assert first_message(second) == result(2, {})


def test_multi_byte_text_written_a_byte_at_a_time_is_intact(play, transport):
    _, session, server = play(transport)
    call, text = session.begin(tool_call(1)), "é€😀" * 20
    line = json.dumps(result(server.read()["id"], text), ensure_ascii=False).encode() + b"\r\n"
    for byte in line:
        server.write(bytes([byte]))
        os.sched_yield()
    assert first_message(call) == result(1, text)


def test_unicode_line_ends_are_escaped_in_events_only(play):
    _, session, server = play()
    # Long enough that some of them straddle the frames of the link.
    text = "\u2028\u2029\u0085 \u2027\u00a0" * 10_000
    escaped = "\\u2028\\u2029\\u0085 \u2027\u00a0" * 10_000
    for accept, expected in ("text/event-stream", escaped), ("application/json", text):
        call = session.post(tool_call(1), {"Accept": accept})
        server.send(json.dumps(result(server.read()["id"], text), ensure_ascii=False).encode())
        assert expected.encode() in call.raw_messages()[0]


def test_only_the_reply_is_forwarded_and_the_rest_is_logged(play):
    relay, session, server = play("sse")
    session.begin(tool_call(1))
    id = server.read()["id"]
    reply = json.dumps(result(id, {})).encode()
    server.write(b"Welcome \x1b[31m\xff\n\n" + b'{"level":"info","id":%d}\n[1]\n' % id
                 + b"sending " + reply + b"\n\xef\xbb\xbf" + reply + b"\r\n")
    assert session.stream.next_data() == json.dumps(result(1, {})).encode()
    relay.log.wait_for(r"Welcome \x1b[31m\xff")
    relay.log.wait_for('{"level":"info"')


def test_a_log_line_with_an_id_and_a_result_fails_no_call(play):
    _, session, server = play()
    call, id = session.post(tool_call(1)), server.read()["id"]
    doomed, doomed_id = session.post(tool_call(2)), server.read()["id"]
    server.send(b'{"id":%d,"result":"miss"}' % id, b'cache: {"id":%d,"result":{}}' % id,
                b'{"jsonrpc":"2.0","id":%d}' % doomed_id)
    # The later call serves as the clock.
    assert "error" in doomed.reply()
    server.send(result(id, {}))
    assert call.reply() == result(1, {})


@pytest.mark.parametrize("line, cause", [
    (b'{"jsonrpc":"2.0","id":%d,"result":{"n":NaN}}', "not JSON: expected a value at byte 38"),
    (b'{"jsonrpc":"2.0","result":{"s":"\xff"},"id":%d}', "invalid UTF-8"),
    (b'{"jsonrpc":"2.0","id":%d,"result":{"s":"two\nlines"}}', "ends too early"),
    (b'Starting...{"jsonrpc":"2.0","id":%d,"result":{}}', "not JSON"),
    (b'{"jsonrpc":"2.0","id":%d}', 'no "method", "result" or "error"'),
    (b'{"jsonrpc":"2.0","id":%d,"method":null,"result":{}}', '"method" must be a string'),
    (b'{"id":%d,"result":{}}', '"jsonrpc" must be "2.0"'),
    (b'{"jsonrpc":"2.0","result":' + b"[" * 600 + b"]" * 600 + b',"id":%d}', "512 deep"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_an_unusable_reply_fails_its_call_and_no_other(play, line, cause):
    _, session, server = play()
    other, other_id = session.post(tool_call("other")), server.read()["id"]
    call = session.post(tool_call("mine"))
    server.send(line % server.read()["id"])
    reply = call.reply()
    assert reply["id"] == "mine" and cause in reply["error"]["message"]
    server.send(result(other_id, {}))
    assert other.reply() == result("other", {})


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_one_byte_over_the_limit_gets_413(play, chunked):
    relay, session, server = play(relay={"maxMessageSize": "64K"})

    def post(size):
        body = padded(b'{"jsonrpc":"2.0","method":"n","params":{"p":"PAD"}}', size)
        if not chunked:
            return session.post(body)
        return session.post(b"%x\r\n%s\r\n0\r\n\r\n" % (size, body),
                            {"Transfer-Encoding": "chunked", "Content-Length": None})

    refused = post(65537)
    assert refused.status == 413
    assert "65536 bytes (maxMessageSize)" in refused.json()["error"]["message"]
    relay.log.wait_for("maxMessageSize")
    assert post(65536).status == 202
    assert len(server.read_line()) == 65536


@pytest.mark.parametrize("template", [
    b'{"jsonrpc":"2.0","id":%d,"result":{"p":"PAD"}}',
    b'{"result":{"id":1,"p":"\\"PAD"},"jsonrpc":"2.0","id":%d}',
], ids=["id first", "id last"])
def test_a_reply_one_byte_over_the_limit_fails_that_call(play, transport, template):
    _, session, server = play(transport, relay={"maxMessageSize": "64K"})
    call = session.begin(tool_call(1))
    server.send(padded(template % server.read()["id"], 65537))
    assert "65536 bytes (maxMessageSize)" in first_message(call)["error"]["message"]
    assert server.read()["method"] == "notifications/cancelled"

    call = session.begin(tool_call(2))
    server.send(padded(template % server.read()["id"], 65536) + b"\r")
    assert len(first_data(call)) == 65536


def test_a_servers_request_over_the_limit_gets_an_error(play):
    _, _, server = play(relay={"maxMessageSize": "64K"})
    server.send(request("q", "sampling/createMessage", {"text": "x" * 70_000}))
    refusal = server.read()
    assert refusal["id"] == "q" and "maxMessageSize" in refusal["error"]["message"]


NOT_JSON = [
    (b"", 0), (b"hello", 0), (b'{"a":1,}', 7), (b'{"a":01}', 6), (b"{'a':1}", 1), (b'{"a":NaN}', 5),
    (b'{"a":"\n"}', 6), (b'{"a":"\xc0\xaf"}', 6), (b'{"a":"\\x"}', 6), (b'{"a":1', 6),
    (b"{}{}", 2), (b"[" * 513, 512), (b"\x00", 0),
]

NOT_JSON_RPC = [
    b"1", b'"text"', b"{}", b"[]", b"[1]", b'[[{"jsonrpc":"2.0","method":"m"}]]',
    b'{"id":1,"method":"m"}',
    b'{"jsonrpc":"1.0","id":1,"method":"m"}',
    b'{"jsonrpc":"2.0","id":null,"method":"m"}',
    b'{"jsonrpc":"2.0","id":{},"method":"m"}',
    b'{"jsonrpc":"2.0","id":"%s","method":"m"}' % (b"x" * 5000),
    b'{"jsonrpc":"2.0","id":1,"method":5}',
    b'{"jsonrpc":"2.0","id":1,"method":"m","params":5}',
    b'{"jsonrpc":"2.0","id":1,"method":"m","result":{}}',
    b'{"jsonrpc":"2.0","id":1,"id":2,"method":"m"}',
    b'{"jsonrpc":"2.0","id":1,"\\u0069d":2,"method":"m"}',
    b'{"jsonrpc":"2.0","ID":1,"method":"m"}',
    b'{"jsonrpc":"2.0","id":1,"method":"m","Method":"n"}',
    b'{"jsonrpc":"2.0","id":1,"method":"m","method\\u0000x":"n"}',
    b'{"jsonrpc":"2.0","id":1,"method":"ping\\u0000"}',
    '{"jsonrpc":"2.0","id":1,"method":"m","param\u017f":{}}'.encode(),
    b'{"jsonrpc":"2.0","id":1,"method":"m","params":{"name":"a","name":"b"}}',
    b'{"jsonrpc":"2.0","id":1,"method":"m","params":{"name":"a","NAME":"b"}}',
    b'{"jsonrpc":"2.0","id":1,"method":"m","params":{"_meta":{},"_Meta":{}}}',
    b'{"jsonrpc":"2.0","id":1,"method":"m","params":{"_meta":{"progressTo\\u212aen":1}}}',
    b'{"jsonrpc":"2.0","id":1,"method":"m","params":{"_meta":{"progressToken":[]}}}',
    b'{"jsonrpc":"2.0","id":1,"method":"m","params":[]}',
    b'{"jsonrpc":"2.0","method":"tools/call"}',
    b'{"jsonrpc":"2.0","method":"initialize"}',
    b'{"jsonrpc":"2.0","id":1,"method":"initialize","params":null}',
    b'{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"_meta":5}}',
    b'[{"jsonrpc":"2.0","id":1,"method":"initialize"},{"jsonrpc":"2.0","method":"m"}]',
    b'[{"jsonrpc":"2.0","method":"m"},{"method":"m"}]',
    json.dumps([notification("m")] * 1025).encode(),
]


def test_bad_input_gets_a_clear_error_and_costs_nobody_anything(play, transport):
    _, session, server = play(transport)
    call, id = session.begin(tool_call(1)), server.read()["id"]

    for body, offset in NOT_JSON:
        refused = session.post(body)
        assert (refused.status, refused.json()["error"]["code"]) == (400, -32700), body
        assert refused.json()["error"]["message"].startswith(f"Invalid JSON at byte {offset}: ")
    for body in NOT_JSON_RPC:
        refused = session.post(body)
        assert (refused.status, refused.json()["error"]["code"]) == (400, -32600), body

    session.post(notification("marker"))
    assert server.read()["method"] == "marker"
    server.send(result(id, {}))
    assert first_message(call) == result(1, {})


def test_json_may_nest_512_deep_and_arguments_may_use_any_key(run):
    body = (b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":'
            b'{"message":"ok","Name":1,"name":2,"ID":%s}}}' % (b"[" * 509 + b"]" * 509))
    assert text_of(run().session().post(body).reply()) == "ok"


def test_a_flood_on_stderr_is_logged_in_bounded_lines(play):
    relay, session, server = play()
    call = session.post(tool_call(1))
    server.write(b"e" * MIB, server.stderr)
    server.answer()
    assert call.reply() == result(1, {})

    server.write(b"\nnext\x00line\rpool: forged\x1b[2J\r\n", server.stderr)
    relay.log.wait_for(rf"one[{server.pid}]: next?line\x0dpool: forged\x1b[2J" + "\n")
    [long] = [line for line in relay.log.text.splitlines() if "eee" in line]
    assert f"one[{server.pid}]: eee" in long and len(long) < 2200

    server.write(b"again\n" * 100_000, server.stderr)
    relay.log.wait_for("the rest of them are not logged")
    assert relay.log.text.count("again") <= 1000
