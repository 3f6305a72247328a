"""What the demo shows in the terminal."""

from collections import Counter
from collections.abc import Sequence

from rich.console import Group
from rich.table import Table
from rich.text import Text

from turnout_lab.demo.users import Users, total
from turnout_lab.demo.world import BASELINE, PRICES_PER_1K, success_rate

_BARS = "▁▂▃▄▅▆▇█"
CURVE_WIDTH = 50


def progress_line(everyone: Sequence[Users]) -> str:
    whole, recent = total([users.whole for users in everyone]), total([users.recent for users in everyone])
    each = ", ".join(f"{users.product.name} {users.recent.saving:.0%}" for users in everyone)
    return (
        f"{whole.requests:,} simulated requests: saving {recent.saving:.0%} ({each}), "
        f"quality kept {recent.retention:.1%}"
    )


def board(everyone: Sequence[Users], savings: Sequence[float]) -> Group:
    """`savings` is the recent saving at each moment so far."""
    whole, step = total([users.whole for users in everyone]), -(-len(savings) // CURVE_WIDTH) or 1
    curve = "".join(_BARS[min(7, max(0, int(saving * 12)))] for saving in savings[::step])
    return Group(
        Text(progress_line(everyone), "bold"),
        Text.assemble("Saving so far: ", (curve, "green")),
        f"Spent ${whole.spent_usd:.2f}, audits included.",
        f"{BASELINE} alone would have cost ${whole.baseline_usd:.2f}.\n",
        _routes(everyone),
        Text("Shares, saving and quality are of the latest requests.", "dim"),
        Text("In brackets: how often each model succeeds, which the router is not told.", "dim"),
    )


def _routes(everyone: Sequence[Users]) -> Table:
    routes = Table("", *PRICES_PER_1K, box=None, header_style="bold", pad_edge=False)
    for users in everyone:
        picks, recent = Counter(users.picks), users.recent
        figures = (
            f"saving {recent.saving:.0%}",
            f"quality {recent.retention:.1%}",
            f"{users.ratings:,} ratings",
        )
        routes.add_row(users.product.name, *figures, style="bold")
        for task in users.product.tasks:
            asked = sum(picks[task, model] for model in PRICES_PER_1K) or 1
            shares = {model: picks[task, model] / asked for model in PRICES_PER_1K}
            cells = [
                f"[green]{'█' * round(share * 6):<6}[/] {share:>4.0%} "
                f"[dim]({success_rate(task, model):.2f})[/]"
                for model, share in shares.items()
            ]
            routes.add_row(f"  {task.name}", *cells)
    return routes
