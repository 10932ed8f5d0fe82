"""The check of the layers finds each kind of fault, in small programs that are really compiled."""
import subprocess
import sys
from pathlib import Path

import pytest

LAYERS = "low:\nmiddle: low\nhigh: middle  # and so low too\nbeside: low\n"
SOUND = {
    "low/a.c": "void a(void) {}",
    "low/a.h": "",
    "low/low-private.h": "",
    "middle/b.c": "void a(void); void b(void) { a(); }",
    "high/c.c": '#include "low/a.h"\nvoid a(void); void c(void) { a(); }',
}


def ring(size):
    return {f"middle/r{i}.c": f"void r{(i + 1) % size}(void); void r{i}(void) "
                              f"{{ r{(i + 1) % size}(); }}" for i in range(size)}


def check(folder, files, layers=LAYERS):
    (folder / "LAYERS").write_text(layers)
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text + "\n")
    for source in folder.rglob("*.c"):
        subprocess.run(["cc", "-c", "-I", folder, source, "-o", source.with_suffix(".o")],
                       check=True)
    return subprocess.run([sys.executable, Path(__file__).with_name("layers.py"), folder, folder],
                          capture_output=True, text=True)


def test_calls_down_and_a_cycle_of_six_pass(tmp_path):
    result = check(tmp_path, SOUND | ring(6))
    assert result.returncode == 0 and "middle/r0.c middle/r1.c" in result.stdout


@pytest.mark.parametrize("files, fault", [
    ({"low/up.c": "void b(void); void up(void) { b(); }"}, "low/up.c uses b of middle/b.c"),
    ({"beside/d.c": "void b(void); void (*d)(void) = b;"}, "beside/d.c uses b of middle/b.c"),
    ({"high/c.h": "", "low/up.h": '#include "high/c.h"'}, "low/up.h includes high/c.h"),
    ({"high/e.c": '#include "low/low-private.h"'}, "which is private to its folder"),
    (ring(7), "7 files lie in one cycle"),
    ({"new/f.c": ""}, "new is not in"),
], ids=["call up", "call aside", "include up", "private header", "large cycle", "unlisted folder"])
def test_a_fault_is_found(tmp_path, files, fault):
    result = check(tmp_path, SOUND | files)
    assert result.returncode == 1 and fault in result.stderr


def test_folders_cannot_be_allowed_a_cycle(tmp_path):
    result = check(tmp_path, SOUND, LAYERS.replace("low:", "low: high"))
    assert result.returncode == 1 and "low uses high, which is not listed before" in result.stderr
