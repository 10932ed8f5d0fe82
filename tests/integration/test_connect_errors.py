"""Whatever goes wrong on the way to a remote server, the client is told what, and where."""
import socket
import threading

import pytest

from harness.remote import Remote, WebServer, closed_port, make_certificate

KEY = "--header", "Authorization: Bearer ${KEY}"
SECRET = {"KEY": "very-secret"}
PAGE = "<html><body>Please sign in to the Wi-Fi</body></html>", {"Content-Type": "text/html"}
FAULTS = {
    "401": (lambda v: v.reply(401, {"error": "bad key"}), "401: it needs a login", "bad key"),
    "403": (lambda v: v.reply(403, {"message": "no plan"}), "403: it has forbidden", "no plan"),
    "429": (lambda v: v.reply(429, "", {"Retry-After": 7}), "too many requests", "Retry-After: 7"),
    "500": (lambda v: v.reply(500, "oops\x1b[2J\nmore"), "500: it has failed", "oops"),
    "502 page": (lambda v: v.reply(502, *PAGE), "502: it has failed"),
    "200 page": (lambda v: v.reply(200, *PAGE), "an HTML page"),
    "200 text": (lambda v: v.reply(200, "hello"), "not JSON"),
    "empty stream": (lambda v: v.open_stream(), "stream has ended early"),
    "half an event": (lambda v: v.open_stream().wfile.write(b'data: {"a'), "ended early"),
    "half a body": (lambda v: (v.reply(200, "{", {"Content-Length": 9}), v.hang_up()),
                    "ended early"),
    "no answer": (lambda v: v.hang_up(), "ended early"),
    "another id": (lambda v: v.reply(200, {"jsonrpc": "2.0", "id": "x", "result": {}}), "answer"),
}


@pytest.mark.parametrize("name", FAULTS)
@pytest.mark.parametrize("method", ["initialize", "tools/call"])
def test_the_error_names_the_cause_and_the_host(connect, remote, name, method):
    fault, *causes = FAULTS[name]
    remote.once(method, fault)
    reply = (client := connect(remote.url, *KEY, env=SECRET)).greet()
    message = reply["error"]["message"] if method == "initialize" else client.error()
    assert all(part in message for part in (remote.origin, *causes)), message
    assert "Wi-Fi" not in message and message.isprintable()
    # Nor has it been taken for a server of another era.
    assert len(remote.heard(method)) == 1 and not remote.heard("server/discover")

    assert method != "initialize" or "result" in client.greet()
    assert client.echo("well again") == "well again"


@pytest.mark.parametrize("status", [400, 403, 500])
def test_a_refusal_does_not_repeat_a_secret(connect, remote, status):
    remote.once("initialize", lambda v: v.reply(status, {
        "jsonrpc": "2.0", "id": v.message["id"],
        "error": {"code": -32600, "message": f"bad {v.headers['Authorization']} at {v.path}"}}))
    client = connect(remote.origin + "/s/a1b2c3d4e5f6g7/mcp", *KEY, env=SECRET)
    said = str(client.greet()["error"]) + client.log.text
    assert "bad Bearer" in said and "very-secret" not in said and "a1b2c3" not in said


def test_a_call_that_was_delivered_may_have_run(connect, remote):
    remote.once("tools/call", lambda v: v.hang_up())
    (client := connect(remote.url)).greet()
    assert "may have run" in client.error()


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_a_path_with_nothing_on_it(connect, remote, era):
    message = connect(remote.origin + "/typo").greet(era)["error"]["message"]
    assert remote.origin in message and "404" in message


def test_a_closed_port(connect):
    with closed_port() as port:
        message = connect(f"http://127.0.0.1:{port}/mcp").greet()["error"]["message"]
    assert f"127.0.0.1:{port}: there is no connection" in message


def test_a_name_that_is_not_in_the_dns(connect):
    """A label of 64 characters fits into no query, so none is sent."""
    host = "x" * 64 + ".invalid"
    message = connect(f"https://{host}/mcp").greet()["error"]["message"]
    assert f"{host}: its name is not in the DNS" in message


def test_a_silent_server_is_given_up_on(connect, remote):
    remote.once("tools/call", lambda visit: visit.wait_for_hang_up())
    remote.kind = "json"
    client = connect(remote.url, "--timeout", "2s")
    while "error" in client.greet():
        continue
    assert "timed out" in client.error().lower()


def test_a_certificate_must_be_trusted(connect, closing, folder):
    remote = closing(Remote(certificate=(files := make_certificate(folder))))
    message = connect(remote.url).greet()["error"]["message"]
    assert f"{remote.origin}: TLS has failed" in message and "self" in message
    assert "result" in connect(remote.url, env={"SSL_CERT_FILE": str(files[0])}).greet()


def tunnel(visit):
    def copy(source, target):
        while data := source.recv(65536):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)

    with socket.create_connection(("127.0.0.1", int(visit.path.split(":")[1]))) as far:
        visit.send_response(200)
        visit.end_headers()
        threading.Thread(target=copy, args=[far, visit.connection], daemon=True).start()
        copy(visit.connection, far)
    visit.hang_up()


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("variable", ["https_proxy", "HTTPS_PROXY"])
def test_the_proxy_variables_apply(connect, closing, folder, variable):
    remote = closing(Remote(certificate=(files := make_certificate(folder))))
    proxy = closing(WebServer())
    env = {variable: proxy.origin, "SSL_CERT_FILE": str(files[0]), **SECRET}

    proxy.on["CONNECT"] = lambda visit: visit.reply(407)
    message = connect(remote.url, env=env).greet()["error"]["message"]
    assert f"{remote.origin}: the proxy has failed" in message and "407" in message
    assert "result" in connect(remote.url, env={**env, "no_proxy": "127.0.0.1"}).greet()

    proxy.on["CONNECT"] = tunnel
    assert "result" in connect(remote.url, *KEY, env=env).greet()
    assert not any(heard.headers["Authorization"] for heard in proxy.log)


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_a_redirection_within_the_origin_is_followed(connect, remote, status):
    remote.on["/old"] = lambda visit: visit.reply(status, "", {"Location": "/mcp"})
    (client := connect(remote.origin + "/old", *KEY, env=SECRET)).greet()
    assert client.echo("x") == "x"
    assert {heard.headers["Authorization"] for heard in remote.log} == {"Bearer very-secret"}


def test_nothing_follows_a_redirection_to_another_origin(connect, closing, remote):
    other = closing(Remote())
    remote.on["/mcp"] = lambda visit: visit.reply(307, "", {"Location": other.url + "?key=theirs"})
    message = connect(remote.url, *KEY, env=SECRET).greet()["error"]["message"]
    assert f"it redirects to {other.origin}," in message and not other.log


def test_nothing_is_posted_to_an_endpoint_at_another_origin(connect, closing, remote):
    other, remote.kind = closing(Remote()), "sse"
    remote.on["GET"] = lambda visit: (
        visit.open_stream().event(other.url.encode(), event="endpoint"), visit.wait_for_hang_up())
    message = connect(remote.url, *KEY, env=SECRET).greet()["error"]["message"]
    assert "not at the same origin" in message and not other.log


def test_redirections_in_a_circle_end(connect, remote):
    remote.on["/mcp"] = lambda visit: visit.reply(307, "", {"Location": "/mcp"})
    assert "five redirections" in connect(remote.url).greet()["error"]["message"]


def test_a_secret_that_the_server_repeats_is_in_no_error_and_no_log(connect, remote):
    remote.on["initialize"] = lambda visit: visit.reply(
        401, {"error": f"{visit.headers['Authorization']} is wrong for {visit.path}"})
    client = connect(remote.url + "?key=in-the-query", *KEY, env=SECRET)
    message = client.greet()["error"]["message"]
    client.close()
    for text in message, client.log.text:
        assert "is wrong for" in text and "very-secret" not in text and "in-the-query" not in text
