"""Many people at the hub at one time, with the default settings."""
import pytest

from harness.crowd import all_at_once, give_keys, names, with_own_keys
from harness.client import logins
from harness.files import files_named
from harness.remote import Remote
from harness.scripted import Asker, Scripted, servers_of, wait_until_at_rest
from harness.system import DEMO, IS_SANITIZED, KIB, wait_until

OWN_KEY = {"env": {"KEY": "${user.KEY}"}}


def stored_sessions(folder):
    return list(folder.glob("state/default/*.json"))


def demos(count, **settings):
    return {f"s{n}": {"command": DEMO, **settings} for n in range(count)}


def members_in(tools):
    return {name.partition("__")[0] for name in tools}


def has_keys(relay, user, server):
    return any(row["name"] == server and row["credentials"] == "given"
               for row in relay.ask("access", user)["servers"])


@pytest.mark.parametrize("transport", ["streamable", "stateless"])
def test_hundreds_who_list_at_once_all_get_whole_lists(gateway, folder, transport):
    people, servers = names(400), demos(50)
    relay = gateway(servers, logins(*people))
    lists = all_at_once(lambda name: Asker(relay.user(name), transport).names(), people)
    assert members_in(lists[0]) == set(servers) and lists.count(lists[0]) == len(people)
    relay.hang_up()
    relay.stop()
    assert not stored_sessions(folder)


def test_those_who_come_back_after_a_restart_get_whole_lists(gateway):
    people, servers = names(400), demos(50)
    relay = gateway(servers, logins(*people))
    clients = all_at_once(lambda name: Asker(relay.user(name)), people)
    whole = clients[0].names()
    relay.hang_up()
    relay.stop()

    relay = gateway(servers, logins(*people))
    for name, client in zip(people, clients):
        client.client.web = relay.user(name)
    assert all_at_once(Asker.names, clients) == [whole] * len(people)
    assert members_in(whole) == set(servers) and not relay.keepers


def test_a_shared_process_is_asked_once_for_a_crowd_and_holds_no_session_of_theirs(gateway, folder):
    people, shared = names(200), Scripted(folder, "shared", ["t"])
    relay = gateway({"shared": shared.entry(scope="shared"), "other": {"command": DEMO}},
                    logins(*people))
    Asker(relay.user("p0")).report("shared__t")
    lists = all_at_once(lambda name: Asker(relay.user(name)).names(), people)
    assert all("shared__t" in tools for tools in lists)
    assert len(shared.heard("tools/list")) < len(people) / 4
    assert servers_of(relay)["shared"]["sessions"] == 1


def test_members_that_hang_with_peoples_own_keys_cost_only_their_own_tools(gateway, folder,
                                                                           closing):
    people, hung = names(70), closing(Remote())
    hung.on["tools/list"] = lambda visit: visit.wait_for_hang_up()
    entry = {"url": hung.url, "headers": {"X-Key": "${user.KEY}"}}
    relay = gateway({**{f"hung{n}": entry for n in range(4)}, **demos(2)},
                    {**with_own_keys(people), "maxProcesses": 256})
    give_keys(relay, folder / "state",
              [(name, f"hung{n}", f"key-of-{name}") for name in people for n in range(4)])
    wait_until(lambda: has_keys(relay, people[-1], "hung3"), "the pool has the keys")

    def work(name):
        client = Asker(relay.user(name))
        return members_in(client.names()), "result" in client.call("s0__echo", message="x")

    assert all_at_once(work, people) == [({"s0", "s1"}, True)] * len(people)
    # Each has eight that run, and some that have made way and are stopping.
    assert len(relay.keepers) <= len(people) + 4 * 24 + 2


def test_a_member_that_fails_slowly_with_everybodys_key_costs_only_its_own_tools(gateway, folder):
    people = names(150)
    dying = {"command": "sh", "args": ["-c", "sleep 2; exit 1"], "sandbox": False, **OWN_KEY}
    relay = gateway({"dying": dying, **demos(1)}, with_own_keys(people))
    relay.expected_in_log.append("cannot start")
    give_keys(relay, folder / "state", [(name, "dying", f"key-of-{name}") for name in people])
    wait_until(lambda: has_keys(relay, people[-1], "dying"), "the pool has the keys")
    lists = all_at_once(lambda name: Asker(relay.user(name)).names(), people)
    assert all("s0__echo" in tools for tools in lists)


@pytest.mark.parametrize("n_hanging", [1, 12])
def test_keys_that_make_a_server_hang_cost_only_their_owners(gateway, n_hanging):
    hanging, script = names(n_hanging), 'test $KEY = good || exec sleep 600; exec $0'
    relay = gateway({"one": {"command": "sh", "args": ["-c", script, DEMO], **OWN_KEY,
                             "sandbox": {"read": [DEMO]}, "stopTimeout": 0.1}, **demos(1)},
                    with_own_keys([*hanging, "bob"]))
    for name in hanging:
        relay.operate("credential", "set", name, "one", "KEY", input="bad")
    assert all_at_once(lambda name: members_in(Asker(relay.user(name)).names()),
                       hanging) == [{"s0"}] * n_hanging
    relay.operate("credential", "set", "bob", "one", "KEY", input="good")
    assert "one__echo" in (bob := Asker(relay.user("bob"))).names()
    assert "result" in bob.call("one__echo", message="x")


def test_people_with_their_own_keys_who_connect_again_start_nothing(gateway, folder):
    people, own = names(300), {name: Scripted(folder, name, ["t"]) for name in "ab"}
    servers = {name: server.entry(**OWN_KEY) for name, server in own.items()}
    relay = gateway(servers, with_own_keys(people))
    give_keys(relay, folder / "state",
              [(name, server, f"key-of-{name}") for name in people for server in own])
    wait_until(lambda: has_keys(relay, people[-1], "b"), "the pool has the keys")

    def everyone_lists():
        lists = all_at_once(lambda name: Asker(relay.user(name)).names(), people, 8)
        assert lists == [["a__t", "b__t"]] * len(people)
        wait_until_at_rest(relay)
        return sum(server.starts for server in own.values())

    starts = everyone_lists()
    assert everyone_lists() == starts
    relay.hang_up()
    relay.stop()
    relay = gateway(servers, with_own_keys(people))
    assert everyone_lists() == starts
    assert len(list(folder.glob("state/default/answers/r*.json"))) <= 4


def test_the_lists_of_a_slow_server_are_learned_when_a_key_is_saved(gateway, folder, any_transport):
    slow = Scripted(folder, "slow", ["t"])
    relay = gateway({"slow": slow.entry(**OWN_KEY), **demos(1)}, with_own_keys(["ann", "bob"]))

    def save_key(name):
        starts = slow.starts
        relay.operate("credential", "set", name, "slow", "KEY", input=f"key-of-{name}")
        wait_until(lambda: slow.starts > starts and not relay.keepers, "the key has been tried")

    def lists(name):
        return Asker(relay.user(name), any_transport, capabilities={"sampling": {}}).names()

    save_key("ann")
    assert "slow__t" in lists("ann")
    wait_until_at_rest(relay)
    save_key("bob")
    slow.change(gate=str(folder / "never"))
    assert "slow__t" in lists("bob")


@pytest.mark.skipif(IS_SANITIZED, reason="AddressSanitizer pads each allocation")
def test_members_instructions_are_not_kept_for_each_session(gateway, folder):
    wordy = Scripted(folder, "wordy", ["t"], instructions="Mind the gap. " * 150)
    relay = gateway({f"s{n}": wordy.entry() for n in range(50)}, logins(*names(500)))

    def connect(people):
        for name in people:
            assert len((client := Asker(relay.user(name))).names()) == 50
        assert "Mind the gap" in client.greeting["instructions"]
        return relay.hubs[0].memory_info().rss

    wait_until(lambda: wordy.starts >= 50 and not relay.keepers, "their lists are known")
    before = connect(names(100))
    assert (connect(names(500)[100:]) - before) / 400 < 30 * KIB


def test_what_a_server_saves_while_it_lists_for_one_key_reaches_no_other(gateway, folder):
    script = 'test -e ~/login || echo "$KEY" >~/login; echo "login of $(cat ~/login)" >&2; exec $0'
    relay = gateway({"one": {"command": "sh", "args": ["-c", script, DEMO],
                             "sandbox": {"read": [DEMO]}, "headerEnv": {"X-Key": "KEY"}},
                     **demos(1)}, logins("ann", "bob"))
    for name in "ann", "bob":
        assert "one__echo" in Asker(relay.user(name).with_headers({"X-Key": name[:2]})).names()
    relay.log.wait_for("login of bo")
    wait_until(lambda: not files_named(folder, "login"), "no key is left on the disk")


def test_a_key_that_is_removed_while_its_list_waits_is_not_used(gateway, folder):
    people, gate = names(12), folder / "gate"
    script = f'echo $KEY >>{folder}/used; until test -e {gate}; do sleep 0.05; done; exec $0'
    relay = gateway({"one": {"command": "sh", "args": ["-c", script, DEMO], "sandbox": False,
                             **OWN_KEY}, **demos(1)}, with_own_keys(people))
    gate.touch()
    give_keys(relay, folder / "state", [(name, "one", f"key-of-{name}") for name in people])
    wait_until(lambda: has_keys(relay, "p11", "one") and not relay.keepers, "all is at rest")
    gate.unlink()
    *_, last = all_at_once(lambda name: Asker(relay.user(name)), people)
    for name in people[:-1]:
        relay.operate("credential", "remove", name, "one")
    wait_until(lambda: len(relay.keepers) == 1, "only the last one's start is left")
    (folder / "used").write_text("")
    gate.touch()
    wait_until(lambda: "one__echo" in last.names(), "it has listed")
    wait_until_at_rest(relay)
    assert set((folder / "used").read_text().split()) <= {"key-of-p11"}
