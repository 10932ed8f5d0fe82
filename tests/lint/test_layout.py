"""The check of the layout finds each kind of fault in a small tree."""
import subprocess
import sys
from pathlib import Path

import pytest

SOUND = {
    "Makefile.am": "pool_SOURCES = src/pool/main.c",
    "src/sources.am": "libconfig_a_SOURCES = \\\n\tsrc/lib/config/storage.c\n"
                      "libpool_a_SOURCES = src/pool/core/a.c src/pool/core/a.h",
    "src/lib/config/storage.c": '{STATE "relay/"}, {STATE "relay-hub"}',
    "src/pool/main.c": 'puts("write \\"pin\\": true");',
    "src/pool/core/a.h": "typedef struct Job Job;\ntypedef enum Kind { ONE } Kind;",
    "src/pool/core/a.c": "struct Job {\n    int n;\n};",
    "systemd/pool@.service.in": "StateDirectory=relay/%i relay-hub",
    "docs/architecture.md": "See `pool/core/a.c` and `src/lib/config`.",
}


def check(top, files):
    for name, text in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text + "\n")
    return subprocess.run([sys.executable, Path(__file__).with_name("layout.py"), top],
                          capture_output=True, text=True)


def test_a_sound_tree_passes(tmp_path):
    assert check(tmp_path, SOUND).returncode == 0


@pytest.mark.parametrize("name, text, fault", [
    ("src/pool/main.c", "typedef struct Job {\n} Job;", "the type Job has several meanings"),
    ("src/pool/main.c", "typedef struct {\n} Kind;", "the type Kind has several meanings"),
    ("src/pool/main.c", "typedef void (*Job)(void);", "the type Job has several meanings"),
    ("src/pool/main.c", "typedef unsigned Kind;", "the type Kind has several meanings"),
    ("src/pool/core/b.c", "", "src/pool/core/b.c is not in libpool_a_SOURCES"),
    ("src/sources.am", "libpool_a_SOURCES = src/lib/config/storage.c", "not in libconfig_a"),
    ("src/pool/main.c", 'printf("{\\"id\\":%d}", 1);', "main.c:1: JSON is spliced by hand"),
    ("systemd/new.service.in", "StateDirectory=relay-new", "stores in relay-new"),
    ("docs/architecture.md", "See `pool/gone.c`.", "names pool/gone.c"),
])
def test_a_fault_is_named(tmp_path, name, text, fault):
    result = check(tmp_path, SOUND | {name: text})
    assert result.returncode == 1 and fault in result.stderr
