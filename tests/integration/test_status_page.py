"""The metrics and the status page."""
import html.parser
import re
import shutil
import subprocess

import pytest

from harness.client import Web, initialize, tool_call
from harness.system import DEMO, lacking, wait_for_exit

ODD = '<img src=x>"\\&'
ODD_PATH = "/%3Cimg%20src%3Dx%3E%22%5C%26"


class Page(html.parser.HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(markup.decode())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data + "|"


@pytest.fixture
def relay(serve):
    relay = serve({"one": {"command": DEMO, "maxProcesses": 1, "lazy": False},
                   ODD: {"command": "false"}})
    relay.expected_in_log += ["cannot start"]
    relay.session("/one/mcp").echo("x")
    session = relay.session("/one/mcp")
    session.listen()
    session.post(tool_call(1, "add")).reply()
    session.post(tool_call(1, "slow", seconds=0.11)).reply()
    relay.post(ODD_PATH + "/mcp", initialize()).reply()
    return relay


def test_the_metrics_have_the_right_values(relay):
    answered = relay.get("/metrics")
    assert answered.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    samples = dict(re.findall(r"^mcp_relay_(.*) (\S+)$", answered.body.decode(), re.MULTILINE))

    def one(name, more=""):
        return float(samples[f'{name}{{pool="default",server="one"{more}}}'])

    expected = {"calls_total": 5, "sessions": 2, "streams": 1, "processes": 1, "starts_total": 2,
                "evictions_total": 1, "server_healthy": 1, "call_duration_seconds_count": 5}
    assert {name: one(name) for name in expected} == expected
    assert one("errors_total", ',cause="tool_error"') == 1
    assert one("call_duration_seconds_bucket", ',le="0.1"') < 5
    assert one("call_duration_seconds_bucket", ',le="600"') == 5
    assert one("call_duration_seconds_sum") >= 0.11
    assert samples[r'server_healthy{pool="default",server="<img src=x>\"\\&"}'] == "0"
    assert samples['pool_up{pool="default"}'] == "1"


def test_promtool_accepts_the_metrics(relay):
    if not shutil.which("promtool"):
        lacking("promtool, which './bootstrap test' installs")
    subprocess.run(["promtool", "check", "metrics"], input=relay.get("/metrics").body, check=True)


def test_the_page_shows_each_server_and_keeps_text_as_text(relay):
    answered = relay.get("/status")
    page = Page(answered.body)
    assert "default-src 'none'" in answered.headers["Content-Security-Policy"]
    assert not page.tags & {"img", "link"} and answered.body.count(b"<script") == 1
    for part in ["one |running|", "Processes|1 of 1|", "Sessions|2|", f"{relay.url}/one/mcp|",
                 f"{ODD} |failing|", f"{relay.url}{ODD_PATH}/sse|",
                 f'Server "{ODD}" cannot start: it exited with status 1']:
        assert part in page.text


def test_both_are_for_direct_loopback_callers_whatever_the_front_allows(serve):
    relay = serve({"command": DEMO}, {"auth": "none", "publicUrl": "https://example.com/t"})
    for path in "/status", "/metrics":
        for headers in ({"Host": "example.com"}, {"X-Forwarded-For": "127.0.0.1"},
                        {"Forwarded": "x", "Mcp-Relay-Status-Open": "1"}):
            assert relay.get(path, headers).status == 403
        assert relay.post(path, b"x").status == 405
    assert b"https://example.com/t/one/mcp" in relay.get("/status/").body


def test_a_servers_own_path_may_end_like_them(serve):
    relay = serve({"command": DEMO, "paths": {"mcp": "/status"}})
    assert relay.session("/one/status").echo("mine") == "mine"


def test_a_pool_that_hangs_is_shown_as_down(run):
    relay = run()
    pool = relay.pool
    pool.suspend()
    try:
        assert b'mcp_relay_pool_up{pool="demo"} 0\n' in relay.get("/metrics").body
    finally:
        pool.resume()


def test_a_run_can_give_the_metrics_a_port_that_serves_nothing_else(run):
    relay = run("--metrics-listen", "127.0.0.1:0")
    port = int(re.search(r"Metrics: http://127.0.0.1:(\d+)/metrics", relay.output.text)[1])
    scraper, proxied = Web("127.0.0.1", port), {"Host": "a.example", "X-Forwarded-For": "10.0.0.5"}
    for _ in "at first", "after nginx has been replaced":
        assert b"mcp_relay_pool_up" in scraper.get("/metrics", proxied).body
        assert [scraper.get(path).status for path in ("/status", "/mcp", "/healthz")] == 3 * [404]
        scraper.hang_up()
        relay.expected_in_log.append("is started again")
        (old := relay.nginx).terminate()
        wait_for_exit(old.pid)
    assert relay.get("/metrics", proxied).status == 403
