"""The scope `broadcast`: one process, and every line to every stream."""
import pytest

from harness.system import DEADLINE, MIB, in_background, wait_until_reaped

CAT = {"command": "cat", "scope": "broadcast"}


def test_three_clients_each_receive_every_message_unchanged(serve):
    relay = serve(CAT)
    clients = [relay.sse() for _ in range(3)]
    assert relay.keepers == []

    messages = [b'{"jsonrpc":"2.0","id":1,"method":"initialize"}', b'{"id":1.10,"ID":"\\u00e9"}',
                b'[{"id":1},{"id":1}]', b"[%s0]" % (b"0," * 5000), b'"text"', b"17",
                b'{"big":"%s"}' % (b"x" * 10 * MIB)]
    for n, message in enumerate(messages):
        clients[n % 3].begin(message)
        assert [client.stream.next_data() for client in clients] == [message] * 3
    assert len(relay.keepers) == 1


def test_any_session_id_or_none_will_do(serve):
    relay = serve(CAT)
    streams = relay.sse().stream, relay.get("/mcp")
    assert streams[1].next_event().type == ":"
    for path in "/message?session_id=whatever", "/message", "/mcp":
        assert relay.post(path, {"path": path}).status == 202
        assert [stream.next_message() for stream in streams] == [{"path": path}] * 2
    assert relay.post("/message", b"not json").status == 400


def test_a_line_of_text_stays_one_event(serve, stage):
    client = serve(stage.server(scope="broadcast")).sse()
    client.begin({})
    stage.accept().write(b"plain\revent: forged\r\n\nnext\n")
    assert [client.stream.next_data() for _ in range(2)] == [b"plain event: forged", b"next"]


@pytest.mark.parametrize("burst, size", [(2000, 300), (2, MIB)], ids=["messages", "bytes"])
def test_a_client_that_falls_behind_is_dropped_and_the_others_go_on(serve, stage, burst, size):
    relay = serve(stage.server(scope="broadcast"), {"maxMessageSize": "2M"})
    stalled, *readers = [relay.sse() for _ in range(3)]
    stalled.begin({})
    server, count = stage.accept(), 30 * burst
    lines = [b'[%d,"%s"]' % (n, b"x" * size) for n in range(count)]

    # Each burst waits for the readers, so that it does not matter how fast they are.
    for first in range(0, count, burst):
        writing = in_background(server.send, *(sent := lines[first:first + burst]))
        assert all(reader.stream.next_data() == line for line in sent for reader in readers)
        writing.result(DEADLINE)
    relay.log.wait_for("a client is dropped")
    received = stalled.stream.raw_messages()
    assert len(received) < count and received == lines[:len(received)]


def test_streams_close_with_the_process_and_the_next_post_starts_another(serve, stage):
    relay = serve(stage.server(scope="broadcast"))
    client = relay.sse()
    client.begin({})
    server = stage.accept()
    server.write(b"last words")
    server.exit(1)
    assert client.stream.raw_messages() == [b"last words"]

    relay.sse().begin({"again": True})
    assert stage.accept().read() == {"again": True}


def test_a_missing_command_is_named(serve):
    relay = serve({"command": "/no/such/program", "scope": "broadcast"})
    relay.expected_in_log += ["cannot start"]
    refused = relay.sse().post({})
    assert refused.status == 503
    assert refused.json()["error"]["message"] == (
        'Server "one" cannot start: its command program: No such file or directory')


def test_the_idle_timeout_and_the_session_cap_apply(serve):
    relay = serve({**CAT, "idleTimeout": 0.5, "maxSessions": 1})
    client = relay.sse()
    assert relay.get("/sse").status == 503
    client.begin(1)
    [keeper] = relay.keepers
    assert client.stream.raw_messages() == [b"1"]
    wait_until_reaped(keeper.pid)
    relay.sse()
