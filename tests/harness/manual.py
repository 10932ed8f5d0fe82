"""The manual's own fenced blocks, so that tests do just what a reader would."""
import collections
import json
import re

from .system import SOURCE

DOCS = SOURCE / "docs"
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)

# `path` is the file that the block's first line names, and `text` is then the rest.
Block = collections.namedtuple("Block", "language path text")


def section(page, heading=None):
    text = (DOCS / page).read_text()
    return re.split(r"\n##+ ", text.split(f"# {heading}\n")[1])[0] if heading else text


def blocks(page, heading=None):
    """Their whole texts: all of a page's, or those below a heading."""
    return [text for _, text in FENCED.findall(section(page, heading))]


def parse(text):
    for language, body in FENCED.findall(text):
        named = language != "sh" and re.match(r"(?://|#) (/\S+)\n", body)
        yield Block(language, named[1] if named else None, body[named.end():] if named else body)


def files_of(page):
    return {block.path: block.text for block in parse(section(page)) if block.path}


def shows(output, expected):
    """Whether it has those lines in that order, with any spacing, and with any text for "…"."""
    lines = iter(" ".join(line.split()) for line in output.splitlines())
    patterns = [".*".join(re.escape(part) for part in " ".join(line.split()).split("…"))
                for line in expected.splitlines()]
    return all(any(re.fullmatch(pattern, line) for line in lines) for pattern in patterns)


class Guide:
    """Takes a guide's blocks in order. `yours` has what a reader would put in for an example."""

    def __init__(self, name, sh, yours=None, heading=None):
        text = section(f"guides/{name}.md", heading)
        for example, own in (yours or {}).items():
            assert example in text, example
            text = text.replace(example, str(own))
        self.left, self.sh = collections.deque(parse(text)), sh

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        assert failure or not self.left, f"never run: {self.left[0]}"

    def step(self, waits=None):
        """Writes the files that come next, and runs the commands after them. Returns their output.

        If the guide shows that, it must be so: at once, or with `waits`, after repeating them.
        """
        while (block := self.left.popleft()).path:
            self.write(block)
        assert block.language == "sh", block
        expected = self.left.popleft().text if self.left and self.left[0].language == "text" else ""
        if waits:
            waits(lambda: shows(self.sh(block.text, None), expected))
        assert shows(output := self.sh(block.text), expected), output
        return output

    def finish(self):
        return [self.step() for _ in iter(lambda: bool(self.left), False)]

    def write(self, block):
        text = block.text
        if block.path.endswith("/relay.json"):
            present = re.sub(r"(?m)^\s*//.*", "", self.sh(f"cat {block.path}"))
            present = re.sub(r",(?=\s*})", "", present)
            text = json.dumps({**json.loads(present), **json.loads(text)}, indent=2) + "\n"
        self.sh(f"cat >{block.path} <<'END'\n{text}END")
