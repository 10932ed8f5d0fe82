"""The JSON scanner against Python's strict reading, through the demo server."""
import json
import random
import subprocess

from harness.system import DEADLINE, DEMO

ATOMS = [0, -1, 1.5e-7, 10**30, "", "a\"\\/\b", "é\u2028😀", True, False, None]
PIECES = [*(bytes([c]) for c in b'{}[]",:\\ \t-+.eE019u\0\x1f\x7f\x80\xff'), b"NaN", b"Infinity",
          b"\\ud800", b"\\u00", b"\xc0\xaf", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"/**/", b""]


def generate(rng, depth):
    if depth == 0 or rng.random() < 0.3:
        return rng.choice(ATOMS)
    items = [generate(rng, depth - 1) for _ in range(rng.randrange(4))]
    return items if rng.random() < 0.5 else {str(rng.choice(ATOMS)): item for item in items}


def damaged(rng):
    text = json.dumps(generate(rng, 3), ensure_ascii=rng.random() < 0.5).encode()
    for _ in range(rng.randrange(3)):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(PIECES) + text[at + rng.randrange(2):]
    return b'{"jsonrpc":"2.0","id":1,"method":"ping","x":%s}' % text


def is_json(line):
    try:
        return bool(json.loads(line.decode(), parse_constant=int))
    except ValueError:
        return False


def test_it_accepts_exactly_what_python_does():
    rng = random.Random(1)
    lines = [damaged(rng) for _ in range(50_000)]
    replies = subprocess.run([DEMO], input=b"\n".join(lines) + b"\n", capture_output=True,
                             timeout=DEADLINE, check=True).stdout.splitlines()
    verdicts = [b"-32700" not in reply for reply in replies]
    assert len(verdicts) == len(lines) and 10_000 < sum(verdicts) < 40_000
    assert [line for line, verdict in zip(lines, verdicts) if verdict != is_json(line)] == []
