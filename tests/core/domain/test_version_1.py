import pytest

from turnout.domain import learning_rows as rows
from turnout.domain.ids import group_tag
from turnout.domain.tally import row, summed
from turnout.domain.version_1 import learning_counts


def test_each_row_of_version_1_is_filed_under_its_kind():
    old = {
        "requests": [5],
        "traffic\x1ffaq\x1f\x1f\x1f": [0, 2, 0, 3],
        "LgroupmodA": [4, 200, 2, 150, 6],
        "JgroupmodA": [1, 50, 1, -20, 3],
        "SLmodA": [1, 2, 3, 4],
        "PbasemodA": [0, 0, 0, 7, 49, 7],
        "BmodA": [2, 1, 1],
        "WmodA": [1, -5, 25],
        "AmodA": [4, 900],
        "block\x1fbase\x1f3": [5, 1, 70, 90],
        "signal": [2, 1, 1],
        "signal\x1fcopy_text": [1, 1, 1],
        "rules-rule\x1fr\x1fsmall": [3, 2, 4],
        "rules-length\x1fr\x1fsmall\x1f20": [2, 4],
        "rules-match\x1ffaq\x1fsmall\x1fmatched": [1, 2],
        "rules-total": [3, 2, 4],
    }
    group = ("faq", "", "", "")
    assert learning_counts(old) == summed(
        [
            row(rows.Requests(5)),
            row(rows.Arrivals(5), *group),
            row(rows.Sizes(2), group_tag(group), "1"),
            row(rows.Sizes(3), group_tag(group), "3"),
            row(rows.Cell(4, 200, 2, 150, 6), "live", "group", "modA"),
            row(rows.Cell(1, 50, 1, -20, 3), "judged", "group", "modA"),
            row(rows.Spread(1, 2, 3, 4), "live", "modA"),
            row(rows.Overlap(baseline_weight=7, baseline_squares=49, baseline_rated=7), "base", "modA"),
            row(rows.Sides(ratings=2, good=1, bad=1), "modA"),
            row(rows.Surprise(1, -5, 25), "modA"),
            row(rows.Served(answers=4, cost_nano=900), "modA"),
            row(rows.Block(requests=5, to_baseline=1, spend=70, baseline_spend=90), "base", "3"),
            row(rows.Results(2, 1, 1)),
            row(rows.Implicit(1, 1, 1), "copy_text"),
            row(rows.Firings(3, 2, 4), "r", "small"),
            row(rows.Lengths(2, 4), "r", "small", "20"),
            row(rows.Matches(1, 2), "faq", "small", "matched"),
            row(rows.AllFirings(3, 2, 4)),
        ]
    )


def test_a_row_that_version_1_never_wrote_is_refused():
    with pytest.raises(LookupError):
        learning_counts({"Xmodel": [1]})
