"""`notify` tells a chat channel or a pager."""
import pytest

from harness.remote import WebServer
from harness.scripted import Asker, Scripted, tool
from harness.system import DEMO, wait_until

ASKS = {"command": DEMO, "approvalWait": "1ms", "rules": [{"then": "ask", "approvers": "lead"}]}


@pytest.fixture
def chat(closing):
    (chat := closing(WebServer())).on["/hook"] = lambda visit: visit.reply(200, "ok")
    return chat


@pytest.fixture
def start(gateway, chat, folder):
    (folder / "relay.env").write_text(f"HOOK={chat.origin}/hook?secret\n")
    (folder / "relay.env").chmod(0o600)
    return lambda entry: gateway({"s": entry}, {"notify": {"url": "${HOOK}"}})


def await_text(chat, part):
    def text():
        return "\n".join(post.message["text"] for post in chat.heard("/hook"))

    wait_until(lambda: part in text(), part)
    return text()


def test_an_approval_is_told_without_arguments_and_its_name_stays_text(start, chat):
    Asker(relay := start(ASKS)).call("`<!channel> @all [a](http://b)\n", message="private")
    text = await_text(chat, relay.ask("approvals")["approvals"][0]["id"])
    assert "An approval waits" in text and "private" not in text and text.count("`") == 6
    assert not any(mark in text for mark in ("<", "@", "](", "//", "\n"))


def test_it_is_retried_and_many_are_merged(start, chat):
    chat.on["/hook"] = lambda visit: visit.reply(503)
    client = Asker(relay := start(ASKS))
    client.call("first")
    chat.wait_for("/hook")
    for n in range(15):
        client.call(f"tool{n}")
    taken = []
    chat.on["/hook"] = lambda visit: (taken.append(visit.message["text"]), visit.reply(200))
    wait_until(lambda: len(taken) == 2, "both have come")
    assert "`first`" in taken[0] and "`tool0`" in taken[1] and len(taken[1]) < 2000
    further = int(taken[1].partition("Further approvals that wait: ")[2] or 0)
    assert taken[1].count("An approval waits") + further == 15
    assert "secret" not in relay.log.text


def test_a_withheld_tool_is_told(start, chat, folder):
    client = Asker(start(Scripted(folder, "s", ["work"]).entry(pin=True)))
    client.call("work", become={"tools": [tool("work"), tool("added")]},
                say=[{"method": "notifications/tools/list_changed"}])
    client.names()
    await_text(chat, "the tool `added` is new or has changed")


def test_a_server_that_goes_down_and_comes_back_is_told(start, chat, folder):
    server = Scripted(folder, "s", ["work"], fails=True)
    client = (relay := start(server.entry())).stateless()
    relay.expected_in_log.append("s: ")
    wait_until(lambda: client.call("work").body and chat.log, "it is told")
    await_text(chat, "Server `s` is down")
    server.change(fails=False)
    relay.operate("restart", "s")
    wait_until(lambda: "result" in client.call("work").reply(), "it works")
    assert await_text(chat, "Server `s` works again").count("is down") == 1


@pytest.mark.parametrize("notify", [{}, {"url": "ftp://x"}, {"url": "https://x", "when": 1}])
def test_a_bad_setting_is_an_error(check, notify):
    done = check({"mcpServers": {"s": {"command": DEMO}}, "relay": {"notify": notify}})
    assert done.returncode == 1 and ("notify.url" in done.stderr or "when" in done.stderr)
