"""Holds the code to the layers in src/LAYERS. Usage: layers.py SOURCE_FOLDER OBJECT_FOLDER"""
from __future__ import annotations

import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Iterator

CYCLE_MAX = 6

Graph = dict[str, set[str]]


def folder_of(name: str) -> str:
    return str(Path(name).parent)


def read_layers(path: Path) -> Graph:
    """Gives for each folder all that it may use, itself included."""
    allowed: Graph = {}
    for line in path.read_text().splitlines():
        folder, colon, uses = line.partition("#")[0].partition(":")
        if not colon:
            continue
        # This is what rules out a cycle between folders.
        for unknown in set(uses.split()) - set(allowed):
            sys.exit(f"{path}: {folder} uses {unknown}, which is not listed before it")
        allowed[folder] = {folder}.union(*(allowed[used] for used in uses.split()))
    return allowed


def check_includes(source: Path, names: list[str], allowed: Graph) -> Iterator[str]:
    for name in names:
        for header in re.findall(r'^#include "(.+/.+)"', (source / name).read_text(), re.M):
            if folder_of(header) not in allowed[folder_of(name)]:
                yield f"{name} includes {header}, which is not below it"
            elif header.endswith("-private.h") and folder_of(header) != folder_of(name):
                yield f"{name} includes {header}, which is private to its folder"


def symbols(path: Path, which: str) -> set[str]:
    listing = subprocess.run(["nm", "--extern-only", "--just-symbols", which, path],
                             check=True, stdout=subprocess.PIPE, text=True).stdout
    return set(listing.split())


def check_symbols(objects: Path, names: list[str], allowed: Graph, uses: Graph) -> Iterator[str]:
    """Fills in `uses`: for each file, those whose symbols it takes."""
    paths = {name: (objects / name).with_suffix(".o") for name in names}
    definers = defaultdict(list)
    for name, path in paths.items():
        for symbol in symbols(path, "--defined-only"):
            definers[symbol].append(name)

    for name, path in paths.items():
        for symbol in sorted(symbols(path, "--undefined-only") & definers.keys()):
            # Two programs may each have a symbol of one name.
            below = [d for d in definers[symbol] if folder_of(d) in allowed[folder_of(name)]]
            uses[name].update(below)
            if not below:
                yield f"{name} uses {symbol} of {definers[symbol][0]}, which is not below it"


def reachable(uses: Graph, start: str) -> set[str]:
    seen, rest = {start}, [start]
    while rest:
        new = uses[rest.pop()] - seen
        seen |= new
        rest += new
    return seen


def cycles(uses: Graph, names: list[str]) -> list[tuple[str, ...]]:
    """The sets of files that all reach each other."""
    reach = {name: reachable(uses, name) for name in names}
    groups = {tuple(sorted(o for o in reach[name] if name in reach[o])) for name in names}
    return sorted(group for group in groups if len(group) > 1)


def main(source: Path, objects: Path) -> None:
    allowed = read_layers(source / "LAYERS")
    names = sorted(str(path.relative_to(source)) for path in source.rglob("*.[ch]"))
    for folder in sorted({folder_of(name) for name in names} - allowed.keys()):
        sys.exit(f"{folder} is not in {source / 'LAYERS'}")

    units = [name for name in names if name.endswith(".c")]
    uses: Graph = defaultdict(set)
    faults = [*check_includes(source, names, allowed),
              *check_symbols(objects, units, allowed, uses)]
    found = cycles(uses, units)
    faults += [f"{len(cycle)} files lie in one cycle: {' '.join(cycle)}"
               for cycle in found if len(cycle) > CYCLE_MAX]
    if faults:
        sys.exit("\n".join(faults))
    print(f"{len(units)} files in {len(allowed)} folders; cycles: "
          + ("; ".join(" ".join(cycle) for cycle in found) or "none"))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
