"""How often a gateway searches for call sites when it has long found none."""

from tests.support.core import Desk, config_of
from turnout.routing.call_sites import MAX_RECENT


def searches(desk, count, **facts):
    """After how many of that many more requests a search was due. None of them finds anything."""
    sites, due = desk.router.sites, []
    for number in range(1, count + 1):
        desk.ask(**facts)
        if sites.due():
            sites.search("default", desk.now_ms)
            due.append(number)
    return due


def test_only_a_rise_in_unplaced_system_prompts_brings_a_search_nearer():
    desk = Desk(config_of())
    searches(desk, 2 * MAX_RECENT)
    desk.router.sites.search("default", desk.now_ms)
    assert searches(desk, 128 + 1024, system="Be brief.") == [128, 128 + 1024]
