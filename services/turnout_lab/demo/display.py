"""What the demo shows in the terminal."""

from collections import Counter
from collections.abc import Sequence

from rich.console import Group
from rich.table import Table
from rich.text import Text

from turnout.policy.snapshot import Snapshot
from turnout_lab.demo.users import Users
from turnout_lab.demo.world import BASELINE, PRICES_PER_1K, TASKS, success_rate

_BARS = "▁▂▃▄▅▆▇█"
CURVE_WIDTH = 50


def progress_line(users: Users, snapshot: Snapshot) -> str:
    return (
        f"{users.requests:,} simulated requests, policy {snapshot.version}: "
        f"saving {users.recent_saving():.0%}, quality kept {users.recent_quality():.1%}"
    )


def board(users: Users, snapshot: Snapshot, savings: Sequence[float]) -> Group:
    """`savings` is the recent saving at each moment so far."""
    picks = Counter((answer.task.intent, answer.model) for answer in users.recent)
    routes = Table("Intent", *PRICES_PER_1K, box=None, header_style="bold", pad_edge=False)
    for task in TASKS:
        total = sum(picks[task.intent, model] for model in PRICES_PER_1K) or 1
        shares = {model: picks[task.intent, model] / total for model in PRICES_PER_1K}
        cells = [
            f"[green]{'█' * round(share * 6):<6}[/] {share:>4.0%} [dim]({success_rate(task, model):.2f})[/]"
            for model, share in shares.items()
        ]
        routes.add_row(task.intent, *cells)
    step = -(-len(savings) // CURVE_WIDTH) or 1
    curve = "".join(_BARS[min(7, max(0, int(saving * 12)))] for saving in savings[::step])
    quality = snapshot.estimates.quality
    estimate = f"{quality.low:.1%} to {quality.high:.1%}" if quality else "not enough evidence yet"
    return Group(
        Text(progress_line(users, snapshot), "bold"),
        Text.assemble("Saving so far: ", (curve, "green")),
        f"Spent ${users.spent_usd:.2f}, where {BASELINE} alone would have cost ${users.baseline_usd:.2f}.",
        f"Its own estimate of quality, from {users.ratings:,} ratings: {estimate}.\n",
        routes,
        Text(f"Shares, saving and quality are of the last {len(users.recent):,} requests.", "dim"),
        Text("In brackets: how often each model succeeds, which the router is not told.", "dim"),
    )
