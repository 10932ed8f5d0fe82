"""Takes measurements in turns, and prints them against their targets."""
import html
import math
import statistics


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


class Turns:
    """Runs each in turn, so that a change in the machine's load falls on all alike."""

    def __init__(self, rounds, works, may_fail=(), warm_up=True):
        self.runs = {name: [] for name in works}
        for _ in range(rounds + warm_up):
            for name in list(self.runs):
                try:
                    self.runs[name].append(works[name]())
                except Exception as error:
                    if name not in may_fail:
                        raise
                    print(f"({name} fails: {str(error)[:100] or type(error).__name__})")
                    del self.runs[name]
        self.runs = {name: runs[warm_up:] for name, runs in self.runs.items()}

    def medians(self, key):
        return {
            name: statistics.median(run[key] for run in runs) for name, runs in self.runs.items()
        }

    def show(self, title, key):
        """Prints a figure with its range, and returns the medians."""
        print(f"{title}:")
        for name, median in self.medians(key).items():
            values = [run[key] for run in self.runs[name]]
            spread = f"{number(min(values))} to {number(max(values))}"
            print(f"  {name:26}{number(median):>9}   ({spread})", flush=True)
        return self.medians(key)


class Report:
    def __init__(self):
        self.rows, self.missed, self.bars = [], 0, []

    def add(self, work, ours, other, ratio, at_least=None, at_most=None):
        """`other` says what `ratio` is against. With no ratio, the bound is on `ours` itself."""
        value = ours if ratio is None else ratio
        met = value >= at_least if at_most is None else value <= at_most
        bound = f"at least {at_least:g}" if at_most is None else f"at most {at_most:g}"
        self.missed += not met
        self.rows.append([work, number(ours), other, "" if ratio is None else number(ratio), bound,
                          "yes" if met else "**no**"])

    def against(self, work, ours, others, times, lower_is_better=False):
        """Compares with the best of the others. The ratio is how many times as good ours is."""
        if not others:
            self.rows.append(
                [work, number(ours), "both fail", "", f"at least {times:g}", "unknown"]
            )
            return
        best = (min if lower_is_better else max)(others, key=others.get)
        ratio = others[best] / ours if lower_is_better else ours / others[best]
        self.add(work, ours, f"{number(others[best])}, {best}", ratio, at_least=times)
        if times > 1:
            self.bars.append((work, ratio))

    def table(self):
        head = ["Work", "mcp-relay", "Against", "Ratio", "Target", "Met"]
        return "\n".join(f"| {' | '.join(row)} |"
                         for row in [head, ["---", "--:", "---", "--:", "---", "---"], *self.rows])

    def chart(self):
        """SVG: a bar for each ratio to the best peer, on a logarithmic scale."""
        top = max(2, *(ratio for _, ratio in self.bars))
        shapes = [
            '<rect width="100%" height="100%" fill="white"/><text x="10" y="20">Times as good '
            'as the best npm peer, on a logarithmic scale.</text>'
        ]
        for i, (work, ratio) in enumerate(self.bars):
            y = 40 + 28 * i
            end = round(360 * math.log(max(ratio, 1), top))
            shapes.append(
                f'<text x="10" y="{y + 14}">{html.escape(work)}</text>'
                f'<rect x="400" y="{y}" width="{end}" height="20" fill="#2b6cb0"/>'
                f'<text x="{408 + end}" y="{y + 14}">{number(ratio)}</text>')
        height = 50 + 28 * len(self.bars)
        return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" width="820" height="{height}" '
                          'font-family="sans-serif" font-size="13">', *shapes, "</svg>\n"])
