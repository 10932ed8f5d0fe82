"""Measures how often search_tools has the right tool among its first five.

The data is MetaTool's, by Yue Huang and others (arXiv 2310.03128, MIT licence): 199 tools, and
queries that are each labelled with one of them. Clone HowieHwong/MetaTool from GitHub, and give its
folder. It exits with 1 if the target is missed.
"""
import argparse
import csv
import json
import pathlib
import sys
import tempfile

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parent.parent))

from bridges import relay_of  # noqa: E402
from harness.scripted import Asker, Scripted, tool  # noqa: E402

TARGET = 0.71


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=pathlib.Path)
    dataset = parser.parse_args().folder / "dataset"
    tools = json.loads((dataset / "plugin_des.json").read_text())
    with open(dataset / "data/all_clean_data.csv", newline="", encoding="utf-8") as file:
        cases = list(csv.DictReader(file))

    with tempfile.TemporaryDirectory() as folder:
        # A hub may have to change a name, so the place in the list says which tool it is.
        server = Scripted(pathlib.Path(folder), "s",
                          [tool(name, description=text) for name, text in tools.items()])
        with relay_of({"s": server.entry(prefix="")}, {"hubs": {"find": {"search": True}}}) as web:
            listed = dict(zip(tools, Asker(web, base="/all").names(), strict=True))
            client, ranks = Asker(web, base="/find"), []
            for case in cases:
                found = client.call("search_tools", query=case["Query"], limit=5)
                names = [t["name"] for t in found["result"]["structuredContent"]["tools"]]
                ranks.append([*names, *[None] * 5, listed[case["Tool"]]].index(listed[case["Tool"]]))
                web.exchanges.clear()

    recall = {k: sum(rank < k for rank in ranks) / len(ranks) for k in (1, 5)}
    print(f"{len(tools)} tools, {len(cases):,} queries: recall at 1 is {recall[1]:.3f}, "
          f"and at 5 {recall[5]:.3f} (target {TARGET})")
    return recall[5] < TARGET


if __name__ == "__main__":
    sys.exit(main())
