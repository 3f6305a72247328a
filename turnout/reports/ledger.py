"""The ledger: each day's spend by API key and model, at the prices of the time, with its gaps."""

import csv
import io
from collections.abc import Iterator
from datetime import date

import msgspec

from turnout.config.load import Config
from turnout.domain.account_rows import Spend, grouped
from turnout.domain.prices import NANO
from turnout.domain.tally import Counts, add
from turnout.domain.times import date_of
from turnout.reports.cost_report import Waste, largest_waste, waste_section
from turnout.reports.page import Block, Bullets, Heading, Table, dollars, printable
from turnout.reports.period import Gaps, days_between, span
from turnout.state.shared import SharedState

_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


class Entry(msgspec.Struct, frozen=True):
    day: date
    key: str
    """The API key's name, or empty where the gateway asks for no key."""
    model: str
    calls: int
    input_tokens: int
    output_tokens: int
    cost_usd: float


class Ledger(msgspec.Struct, frozen=True, kw_only=True):
    first_day: date
    last_day: date
    total_usd: float
    """With the known cost of the gaps."""
    entries: list[Entry]
    gaps: dict[date, Gaps]
    largest_waste: list[Waste]


def ledger(shared: SharedState, config: Config, first: date, last: date) -> Ledger:
    entries, gaps = [], {}
    accounts: Counts = {}
    for totals in days_between(shared, first, last):
        day = date_of(totals.day)
        entries += [
            Entry(day, key_name, model, row.calls, row.input_tokens, row.output_tokens, row.cost_nano / NANO)
            for (key_name, model), row in grouped(totals.accounts, Spend, lambda *labels: labels).items()
        ]
        if (missing := Gaps.of(totals.accounts)) != Gaps():
            gaps[day] = missing
        add(accounts, totals.accounts)
    costs_usd = [*(entry.cost_usd for entry in entries), *(gap.cost_usd for gap in gaps.values())]
    return Ledger(
        first_day=first,
        last_day=last,
        total_usd=round(sum(costs_usd, 0.0), 9),
        entries=entries,
        gaps=gaps,
        largest_waste=largest_waste(accounts, config, imputed=False),
    )


def ledger_page(book: Ledger) -> Iterator[Block]:
    yield Heading(f"Ledger for {span(book.first_day, book.last_day)}", 1)
    if book.entries:
        yield Table(
            ["Day", "Key", "Model", "Calls", "Input tokens", "Output tokens", "Cost"],
            [
                [
                    str(entry.day),
                    entry.key or "(no key)",
                    entry.model,
                    *(f"{count:,}" for count in (entry.calls, entry.input_tokens, entry.output_tokens)),
                    dollars(entry.cost_usd),
                ]
                for entry in book.entries
            ],
        )
    nothing = "No call is in the totals, which move at each policy update."
    yield f"Total: {dollars(book.total_usd)}." if book.entries or book.gaps else nothing
    if book.gaps:
        yield Heading("Gaps")
        yield Bullets([f"On {day}: {gap.described()}." for day, gap in book.gaps.items()])
    yield from waste_section(book.largest_waste)


def ledger_csv(book: Ledger) -> str:
    """A day's gap is a row of its own, so that the cost column adds up to the total."""
    rows = [
        [
            e.day,
            _cell(e.key),
            _cell(e.model),
            e.calls,
            e.input_tokens,
            e.output_tokens,
            f"{e.cost_usd:.9f}",
            "",
        ]
        for e in book.entries
    ]
    rows += [[day, "", "", 0, 0, 0, f"{gap.cost_usd:.9f}", gap.described()] for day, gap in book.gaps.items()]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([[*Entry.__struct_fields__, "gap"], *sorted(rows, key=lambda row: str(row[0]))])
    return text.getvalue()


def _cell(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
