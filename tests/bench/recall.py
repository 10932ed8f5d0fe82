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
from statistics import mean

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
                wanted = listed[case["Tool"]]
                ranks.append([*names, *[None] * 5, wanted].index(wanted))
                web.exchanges.clear()

    hits = {name: [rank < 5 for rank, case in zip(ranks, cases) if case["Tool"] == name]
            for name in tools}
    by_query, by_tool = mean(rank < 5 for rank in ranks), mean(map(mean, hits.values()))
    print(f"Recall at 5, of {len(cases):,} queries for {len(tools)} tools (target {TARGET}):\n"
          f"  {by_query:.3f} with each query counted alike\n"
          f"  {by_tool:.3f} with each tool counted alike")
    return min(by_query, by_tool) < TARGET


if __name__ == "__main__":
    sys.exit(main())
