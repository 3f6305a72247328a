"""Says in words which traffic has moved, and on what evidence."""

from collections.abc import Collection

import numpy as np

from turnout.domain.ids import group_tag, model_tag
from turnout.learning.tables import Tables
from turnout.policy.snapshot import GAP_UNITS, Plan

MAX_LINES = 20
_WORTH_TELLING = 0.15

Told = dict[str, dict[str, float]]
"""The shares of each group's models when they were last reported, by tags."""


def moves(tables: Tables, plan: Plan, told: Told, shifted: Collection[str]) -> tuple[Told, list[str]]:
    """Small moves add up until they are worth telling. Those past `MAX_LINES` wait for the next update.

    What stands as judged answers of a model that has `shifted` lately is carried over from its old record.
    """
    tags = [model_tag(name) for name in tables.models]
    now_told: Told = {}
    lines: list[str] = []
    for row, group in enumerate(tables.groups[:-1]):
        known = plan.groups[row]
        now = {model_tag(name): share for name, share in known.shares.items()}
        before = told.get(group_tag(group)) or {model_tag(group.suggested_model or tables.models[0]): 1.0}
        moved = [now.get(tag, 0.0) - before.get(tag, 0.0) for tag in tags]
        if max(map(abs, moved)) >= _WORTH_TELLING and len(lines) < MAX_LINES and len(tags) > 1:
            index = 1 + int(np.argmax(np.abs(moved[1:])))
            live, judged = tables.live.ratings[row], tables.judged.ratings[row, index]
            grounds = f"{live[index]:.0f} of its ratings here and {live[0]:.0f} of the baseline's"
            if tables.models[index] in shifted:
                grounds = f"the shift in its ratings, and since then {grounds}"
            elif judged:
                grounds = f"{judged:.0f} judged answers, {grounds}"
            lines.append(
                f"{group}: {tables.models[index]} went from {before.get(tags[index], 0.0):.0%} to "
                f"{now.get(tags[index], 0.0):.0%} of requests. Its quality is "
                f"{known.gaps[index] / GAP_UNITS:+.2f} ± {2 * known.sds[index] / GAP_UNITS:.2f} against "
                f"{tables.models[0]}, from {grounds}"
                + ("" if group.by_rule or len(tables.groups) == 2 else ", and from other intents")
            )
            before = now
        now_told[group_tag(group)] = before
    return now_told, lines
