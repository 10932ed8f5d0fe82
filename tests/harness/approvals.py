"""Calls that rules judge, and the people who decide about them."""
from .client import text_of
from .portal import add_person
from .system import wait_until


def refusal_of(reply):
    """The text of the relay's tool error, or None for a call that has run."""
    return text_of(reply) if reply["result"].get("isError") else None


def ran(server):
    """The arguments of each call that has reached a scripted server."""
    return [message["params"].get("arguments") for message in server.heard("tools/call")]


def meet(relay, name, *options):
    """Returns a new person's browser, and the relay as their client sees it."""
    browser = add_person(relay, name, *options)
    return browser, relay.bearing(browser.make_token())


def await_approvals(relay, count=1):
    wait_until(lambda: len(relay.ask("approvals")["approvals"]) >= count, "a call waits")
    return relay.ask("approvals")["approvals"]


def count_held(relay):
    return sum(server["heldCalls"] for pool in relay.ask("status")["pools"]
               for server in pool["servers"])


def decide(browser, id, approves=True):
    page = browser.open("account/approval?id=" + id)
    return browser.submit(page, "account/approval", approve="yes" if approves else None,
                          deny=None if approves else "yes")
