"""Holds the tree to its conventions, beside those of the layers. Usage: layout.py TOP_DIRECTORY"""
from __future__ import annotations

import re
import sys
from collections import defaultdict
from pathlib import Path
from typing import Iterator

TYPE_DEFINITION = re.compile(
    r"^(?:typedef )?(?:struct|enum|union) (\w+) \{|^\} ([A-Z]\w+);"
    r"|^typedef [^;{(]*\(\*(\w+)\)\("
    r"|^typedef (?!struct|enum|union)[^;({]*?(\w+)[;(]", re.M)

# A key in a string literal. Examples that are shown to people have a space after the colon.
SPLICED_KEY = re.compile(r'\\"[\w%.*/$]+\\":(?! |\\n)')

# A path in the docs, from the top of the tree or of src/.
CITED_PATH = re.compile(r"`((?:src|lib|tests|systemd|front|pool|hub|portal|connect|cli)/[\w./-]+)`")


def sources(top: Path) -> list[Path]:
    return sorted(path.relative_to(top) for path in (top / "src").rglob("*.[ch]"))


def check_type_names(top: Path) -> Iterator[str]:
    definers = defaultdict(set)
    for path in sources(top):
        for match in TYPE_DEFINITION.finditer((top / path).read_text()):
            definers["".join(match.groups(""))].add(str(path))
    for name, paths in sorted(definers.items()):
        if len(paths) > 1:
            yield f"the type {name} has several meanings: {' '.join(sorted(paths))}"


def check_libraries(top: Path) -> Iterator[str]:
    """A file belongs to the library that is named after its directory, or else to a program."""
    lists = (top / "src/sources.am").read_text().replace("\\\n", " ")
    listed = {name: library for library, names in re.findall(r"^lib(\w+)_a_SOURCES =(.*)", lists,
                                                             re.M) for name in names.split()}
    of_programs = (top / "Makefile.am").read_text().split()
    for path in sources(top):
        library = path.parts[2 if path.parts[1] == "lib" else 1].replace("-", "_")
        if listed.get(str(path)) != library and str(path) not in of_programs:
            yield f"{path} is not in lib{library}_a_SOURCES, in src/sources.am"


def check_json(top: Path) -> Iterator[str]:
    for path in sources(top):
        for number, line in enumerate((top / path).read_text().splitlines(), 1):
            if SPLICED_KEY.search(line):
                yield f"{path}:{number}: JSON is spliced by hand; see lib/json/json-writer.h"


def check_storage(top: Path) -> Iterator[str]:
    """What a unit stores but that list lacks would be missing from every backup."""
    table = (top / "src/lib/config/storage.c").read_text()
    for unit in sorted((top / "systemd").glob("*.service.in")):
        for names in re.findall(r"^StateDirectory=(.*)", unit.read_text(), re.M):
            for name in names.replace("%i", "").split():
                if f'STATE "{name}"' not in table:
                    yield f"{unit.name} stores in {name}, which src/lib/config/storage.c lacks"


def check_map(top: Path) -> Iterator[str]:
    for name in CITED_PATH.findall((top / "docs/architecture.md").read_text()):
        if not (top / name).exists() and not (top / "src" / name).exists():
            yield f"docs/architecture.md names {name}, which does not exist"


def main(top: Path) -> None:
    checks = check_type_names, check_libraries, check_json, check_storage, check_map
    if faults := [fault for check in checks for fault in check(top)]:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
