"""nginx/sites/edge.conf in front of three nodes."""
import collections
import contextlib
import json
import os
import re
import subprocess

import pytest

from harness.client import initialize, logins, result, text_of, tool_call
from harness.cluster import Cluster
from harness.portal import PASSWORD, App, Browser, with_portal
from harness.scripted import Asker
from harness.system import DEADLINE, DEMO, MIB, Lines
from node import HERE, fixture_server, node_version, steps

USERS = ["ann", *(f"user{n}" for n in range(12))]


@pytest.fixture
def edge(folder, stage, no_process_is_left):
    servers = {"demo": {"command": DEMO}, "mine": {"command": DEMO, "scope": "user"},
               "asking": fixture_server("legacy"), "played": stage.server(era="modern")}
    with contextlib.ExitStack() as stack:
        yield Cluster(stack, folder, servers, logins(*USERS))


def home_of(edge, user):
    return edge.node_of(edge.user(user).session("/mine/mcp").id)


def session_on(edge, node, open_one=lambda web: web.session("/demo/mcp")):
    while node.tag not in (id_of(session := open_one(edge.user("ann"))))[:4]:
        continue
    return session


def id_of(session):
    return getattr(session, "id", None) or session.path[-32:]


def with_official_clients(edge, scenario, act):
    node_version()
    process = subprocess.Popen(
        ["node", HERE / "cluster.mjs", scenario, "https://127.0.0.1"], stdin=subprocess.PIPE,
        stdout=subprocess.PIPE, env={**os.environ, "NODE_EXTRA_CA_CERTS": str(edge.certificate)})
    output = Lines(process.stdout)
    output.wait_for("ready")
    act()
    process.stdin.write(b"go\n")
    return json.loads(steps(process, output)[-1])


def test_new_sessions_are_spread_and_each_sticks_to_its_node(edge):
    ann = edge.user("ann")
    sessions = [ann.session("/demo/mcp") for _ in range(60)]
    assert {session.id[:4] for session in sessions} == set(edge.nodes)
    assert all(session.echo("here") == "here" for session in sessions)

    for node in edge.nodes.values():
        old = session_on(edge, node, lambda web: web.sse("/demo/sse"))
        assert old.echo("by the query") == "by the query"
        old.resume(old.stream)
        old.path = old.path.replace("session_id", "sessionId")
        assert old.echo("by the event id") == "by the event id"

    edge.hang_up()
    edge.nginx.terminate()
    edge.nginx.wait(DEADLINE)
    assert "/demo/message" in edge.log.read_text() and id_of(old) not in edge.log.read_text()


def test_a_users_stateless_calls_and_sessions_of_scope_user_stay_on_one_node(edge):
    homes = {user: {home_of(edge, user) for _ in range(5)} for user in USERS}
    assert all(len(nodes) == 1 for nodes in homes.values())
    users_on = collections.Counter(node for [node] in homes.values())
    assert len(users_on) == 3

    for user in USERS * 3:
        assert edge.user(user).stateless("/demo/mcp").echo(user) == user
    assert {node: node.calls("demo") / 3 for node in users_on} == users_on


def test_draining_a_node_fails_no_call(edge):
    node = home_of(edge, "ann")
    outcome = with_official_clients(edge, "busy", lambda: node.operate("drain"))
    assert outcome["tagsAfter"] and node.tag not in outcome["tagsAfter"]
    assert all(edge.get("/healthz").status == 200 for _ in range(20))

    text = "x" * MIB
    assert edge.user("ann").stateless("/demo/mcp").echo(text) == text


def test_killing_a_node_costs_only_its_own_sessions(edge):
    node = home_of(edge, "ann")
    outcomes = with_official_clients(edge, "loss", node.kill)
    assert len(outcomes) == 6
    for outcome in outcomes:
        if outcome["tag"] == node.tag:
            assert "The call may have run" in outcome["inFlight"]
            assert "Session not found" in outcome["next"]
        else:
            assert outcome["inFlight"] == outcome["next"] == "ok"


def test_a_node_that_falls_silent_is_passed_by_even_while_another_drains(edge):
    silent = home_of(edge, "ann")
    draining, left = (node for node in edge.nodes.values() if node is not silent)
    lost = session_on(edge, silent)
    silent.unplug()
    draining.operate("drain")

    assert lost.post(tool_call(1)).status == 404
    assert {home_of(edge, user) for user in USERS} == {left}
    assert edge.user("ann").stateless("/demo/mcp").echo("moved") == "moved"

    left.operate("drain")
    refused = edge.user("ann").post("/demo/mcp", initialize())
    assert (refused.status, refused.headers["Retry-After"]) == (503, "5")
    assert "every node is down or draining" in refused.json()["error"]["message"]


@pytest.mark.parametrize("victim", ["node", "front"])
@pytest.mark.parametrize("second_try", [False, True])
def test_a_call_that_has_reached_a_node_is_never_sent_to_another(edge, stage, victim, second_try):
    if second_try:
        home_of(edge, "ann").operate("drain")
    node, client = home_of(edge, "ann"), edge.user("ann").stateless("/played/mcp")
    call = client.call("once")
    server = stage.accept().be_discovered()
    assert server.read()["params"]["name"] == "once"

    node.kill() if victim == "node" else node.relay.kill(node.relay.front)
    assert call.status == 502
    assert [other.calls("played") for other in edge.nodes.values() if other is not node] == [0, 0]
    assert len(stage.puppets) == 1 and not stage.has_newcomer()


def test_a_nodes_own_refusal_reaches_the_client(edge):
    refused = edge.post("/demo/mcp", initialize())
    assert refused.status == 401 and "Bearer" in refused.headers["WWW-Authenticate"]
    assert edge.get("/metrics").status == 403
    session = edge.user("ann").session("/demo/mcp")
    assert edge.user("user1").post("/demo/mcp", result(1, {}),
                                   {"Mcp-Session-Id": session.id}).status == 404
    slow = session.post(tool_call(1, "slow", token="t", seconds=1, steps=2))
    assert slow.next_message()["params"]["progress"] == 1
    assert text_of(slow.messages()[-1]) == "done"


@pytest.mark.parametrize("prefix", ["", "/tools"])
def test_with_the_portal_a_person_stays_on_their_node_and_errors_have_cors(
        folder, postgres, closing, prefix):
    edge = Cluster(closing(contextlib.ExitStack()), folder,
                   {"demo": {"command": DEMO}, "mine": {"command": DEMO, "scope": "user"}},
                   {"publicUrl": (public := "http://127.0.0.1" + prefix),
                    **with_portal(database=postgres.new_database())}, bool(prefix))
    for node in edge.nodes.values():
        node.relay.expected_in_log.append("this node lacks the key")
    edge.nodes["0001"].relay.operate("user", "add", "ann", "--password-stdin", input=PASSWORD)
    (browser := Browser(edge, public)).sign_in("ann")
    (app := App(edge, public)).connect(browser)

    tokens, homes = app.tokens, set()
    for _ in range(8):
        tokens = app.refresh(tokens["refresh_token"]).json()
        ann = edge.bearing(tokens["access_token"])
        homes.add(edge.node_of(ann.session(prefix + "/mine/mcp").id))
    [home] = homes
    for transport in "streamable", "sse", "stateless":
        assert text_of(Asker(ann, transport, prefix).call("mine__echo", message="x")) == "x"

    home.kill()
    for _ in range(8):
        challenge = edge.post(prefix + "/mcp", initialize()).headers["WWW-Authenticate"]
        metadata = browser.open(re.search('resource_metadata="(.*?)"', challenge)[1]).json()
        assert metadata["authorization_servers"] == [public]
        issuer = edge.get("/.well-known/oauth-authorization-server" + prefix).json()
        assert issuer["token_endpoint"] == public + "/portal/oauth/token"
    for _ in range(8):
        tokens = app.refresh(tokens["refresh_token"]).json()
    assert edge.bearing(tokens["access_token"]).session(prefix + "/mine/mcp").echo("x") == "x"
    for node in set(edge.nodes.values()) - homes:
        node.kill()
    refusal = edge.post(prefix + "/mcp", initialize(), {"Origin": "https://app.example"})
    assert (refusal.status, refusal.headers["Access-Control-Allow-Origin"]) == (503, "*")
