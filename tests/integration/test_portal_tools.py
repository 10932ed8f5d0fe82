"""A person's servers and tools: finding them, and switching them off."""
import re

import pytest

from harness.approvals import meet, ran
from harness.portal import App, add_person
from harness.scripted import Asker, Scripted, tool
from harness.system import DEMO

ON_BOTH_DATABASES = True


@pytest.fixture
def servers(folder):
    return {"files": Scripted(folder, "files", ["read", "write", "move"], prompts=[{"name": "p"}]),
            "mail": Scripted(folder, "mail", [tool("send", description="Posts a letter")])}


@pytest.fixture
def start(gateway, servers):
    return lambda **settings: gateway({name: s.entry(**settings) for name, s in servers.items()})


def headings(page):
    return re.findall(r"<h3><a [^>]*>([^<]*)", page.body)


def is_refused(reply):
    return "error" in reply or reply["result"].get("isError", False)


@pytest.mark.parametrize("base, prefix", [("", "files__"), ("/files", "")])
def test_a_tool_that_is_off_is_not_listed_or_called_and_an_open_session_is_told(
        start, servers, any_transport, base, prefix):
    ann, web = meet(relay := start(), "ann")
    client = Asker(web, any_transport, base).listen()
    bob = Asker(meet(relay, "bob")[1], any_transport, base)
    everything = client.names()

    saved = ann.tick(ann.open("account/tools?name=files"), write=False, move=False)
    assert saved.says("1 of the 3 tools of files is on")
    client.await_news("tools/list_changed")
    assert set(everything) - set(client.names()) == {prefix + "write", prefix + "move"}
    assert is_refused(client.call(prefix + "write")) and ran(servers["files"]) == []
    assert bob.names() == everything and bob.report(prefix + "write")

    ann.submit(saved, "account/tools", all="on")
    client.await_news("tools/list_changed")
    assert client.names() == everything and client.report(prefix + "write")


def test_a_server_that_is_off_leaves_the_hub_for_each_login_and_keeps_its_ticks(start):
    ann, web = meet(relay := start(), "ann")
    client = Asker(web).listen()
    assert len(client.names()) == 4
    ann.tick(ann.open("account/tools?name=files"), move=False)
    client.await_news("tools/list_changed")
    assert ann.switch("files", "off").says("files is switched off for you")
    client.await_news("tools/list_changed")
    others = App(relay).connect(ann), relay.bearing(relay.ask("token", "add", "ann")["token"])
    assert [c.names() for c in (client, *map(Asker, others))] == [["mail__send"]] * 3
    assert client.names("prompts") == [] and is_refused(client.call("files__read"))
    assert Asker(web, base="/files").names() == []
    assert "switched" in relay.operate("access", "ann").stdout

    ann.switch("files", "on")
    client.await_news("tools/list_changed")
    assert client.names() == ["files__read", "files__write", "mail__send"]


def test_all_are_switched_at_once(start):
    ann, web = meet(start(), "ann")
    assert ann.submit(ann.open(), "switches").says("switched off for you: 2")
    assert Asker(web).names() == []
    ann.switch("mail", "on")
    assert Asker(web).names() == ["mail__send"]
    ann.submit(ann.open(), "switches", to="on")
    assert len(Asker(web).names()) == 4


def test_the_buttons_under_a_search_act_on_what_it_has_found(start):
    ann, web = meet(start(), "ann")
    Asker(web).names()
    found = ann.open("account/tools?name=files&q=r")
    assert found.says("These 2 off") and ann.submit(found, "account/tools", all="off").status == 200
    assert Asker(web, base="/files").names() == ["move"]


def test_hundreds_of_servers_are_paged_and_can_all_be_off(gateway):
    ann, web = meet(gateway({f"server-{n:03}": {"command": DEMO, "lazy": False}
                             for n in range(400)}), "ann")
    assert ann.submit(page := ann.open(), "switches").says("off for you: 400")
    assert headings(ann.open(page.link("Next")))[0] == "server-100"
    ann.switch("server-399", "on")
    assert {name.split("__")[0] for name in Asker(web).names()} == {"server-399"}


def test_it_only_narrows(gateway, servers):
    relay = gateway({"files": servers["files"].entry(tools={"deny": ["write"]}),
                     "mail": servers["mail"].entry(allow=["bob"])})
    ann, web = meet(relay, "ann")
    assert Asker(web).names() == ["files__read", "files__move"]
    page = ann.open("account/tools?name=files")
    assert "write" not in page.text and ann.submit(page, "account/tools", all="on").status == 200
    form = {**page.forms[0][1], "to": "on"}
    assert ann.send("POST", "account/switch?name=mail", form).status == 404
    assert Asker(web).names() == ["files__read", "files__move"]


def test_an_old_tab_changes_only_the_boxes_that_were_clicked(start):
    ann, web = meet(start(), "ann")
    Asker(web).names()
    tabs = [ann.open("account/tools?name=files") for _ in range(2)]
    ann.tick(tabs[0], read=False), ann.tick(tabs[1], move=False)
    assert Asker(web, base="/files").names() == ["write"]


def test_switches_outlast_a_restart_and_go_with_their_owner(start, folder):
    token = (ann := add_person(relay := start(), "ann")).make_token()
    ann.switch("files", "off")
    relay.stop()
    (folder / "state/.portal/logins").unlink()
    assert Asker((relay := start()).bearing(token)).names() == ["mail__send"]
    relay.operate("user", "remove", "ann")
    assert len(Asker(meet(relay, "ann")[1]).names()) == 4


def test_many_tools_are_counted_paged_and_switched_up_to_the_limit(gateway, folder):
    relay = gateway({name: Scripted(folder, name, [f"t{n:04}" for n in range(size)]).entry()
                     for name, size in {"a": 2400, "b": 600, "c": 1}.items()})
    ann, web = meet(relay, "ann")
    for name in "abc":
        Asker(web, base="/" + name).names()
    assert ann.open().says("Tools on: 600 of 600")
    assert ann.open(ann.open("account/tools?name=b").link("Next")).says("101–200 of 600")
    said = [ann.submit(ann.open("account/tools?name=" + name), "account/tools", all="off")
            for name in "abc"]
    assert [page.status for page in said] == [200, 200, 400] and said[2].says("up to 3000 tools")
    assert Asker(web, base="/a").names() == [] and Asker(web).names() == ["c__t0000"]


def test_those_that_need_the_person_come_first_and_a_search_finds_tools(gateway, servers):
    relay = gateway({**{name: server.entry() for name, server in servers.items()},
                     "zone": {"command": DEMO, "env": {"KEY": "${user.KEY}"}}})
    ann, web = meet(relay, "ann")
    Asker(web).names()
    assert headings(ann.open()) == ["zone", "files", "mail"]
    assert headings(found := ann.open("?q=LETTER+posts")) == ["mail"] and "send" in found.text
    assert [headings(ann.open("?q=" + words)) for words in ("fil", "nothing")] == [["files"], []]
    ann.switch("files", "off")
    assert headings(ann.open()) == ["zone", "mail", "files"]


@pytest.mark.parametrize("written, shown", [
    ("## Use\n\n- **Finds** `a_b` in\n  [the *index*](https://example.com)",
     "Use: • Finds a_b in the index"),
    ("Takes <owner>/<name>, snake_case_names & 2 * 3",) * 2,
    ("検索する" * 2000, "検索する" * 50)], ids=["markdown", "plain", "long"])
def test_a_description_reads_as_text(gateway, folder, written, shown):
    server = Scripted(folder, "s", [tool("t", description=written)])
    ann, web = meet(gateway({"one": server.entry()}), "ann")
    Asker(web).names()
    page = ann.open("account/tools?name=one")
    assert page.says(shown) and len(page.text) < 2000 and "\ufffd" not in page.text


def test_tokens_and_apps_show_their_last_use(gateway):
    def unused():
        return ["No use seen" in " ".join(row) for row in ann.open("account/access").rows]

    ann = add_person(relay := gateway(), "ann")
    app, script = App(relay).connect(ann), relay.bearing(ann.make_token())
    assert unused() == [True, True]
    script.session()
    assert unused() == [True, False]
    app.session()
    assert unused() == [False, False]
