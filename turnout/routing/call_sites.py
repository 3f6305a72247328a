"""One gateway's view of call sites: which a request has, and the recent requests that new ones come from."""

from collections import deque
from collections.abc import Collection, Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple
from zlib import crc32

from cachetools import LRUCache
from msgspec.structs import replace

from turnout.domain.cells import side_of
from turnout.domain.events import RequestEvent
from turnout.domain.facts import Ask
from turnout.domain.ids import Keyring
from turnout.domain.names import label_key
from turnout.domain.sites import MAX_SITES, Site
from turnout.domain.times import DAY_MS
from turnout.rules.kinds import sided
from turnout.semantics.marks import SYSTEM_CHARS, Marker, Marks
from turnout.semantics.reading import Reading
from turnout.semantics.site_search import Sample, new_sites
from turnout.semantics.site_tree import SiteTree
from turnout.state.commands import FoundSites
from turnout.state.shared import SharedState
from turnout.state.sites import Sites

MAX_RECENT = 1024
MAX_MARKS = 1 << 20
"""The requests and the marks that are kept for one application."""
FULL_SAMPLES = 32
"""With more applications than this each keeps fewer, down to an eighth."""
MAX_GIVEN = 4 * MAX_RECENT
"""Of a warm start's rows, this many are searched."""
FIRST_SEARCH = 32
IDLE_MS = DAY_MS
_UNPLACED_WEIGHT = 8


class Seen(NamedTuple):
    sample: Sample
    trace_id: str
    half: str
    """The id of its harder or easier half, if its words put it in one."""


class _Recent:
    def __init__(self, now_ms: int) -> None:
        self.seen: deque[Seen] = deque()
        self.marks = 0
        self.since_search = self.since_find = 0
        self.unplaced = 0
        """Of the requests since the search, those with a system prompt and no site."""
        self.unplaced_share = 0.0
        """What their share was between the two searches before."""
        self.began_ms = now_ms
        self.used_ms: dict[str, int] = {}

    @property
    def is_due(self) -> bool:
        """Unplaced requests bring a search nearer. After a long time without a find, only more of them do."""
        wait = min(max(self.since_find // 2, FIRST_SEARCH), MAX_RECENT)
        usual = self.unplaced_share * self.since_search if wait == MAX_RECENT else 0
        news = self.since_search + (_UNPLACED_WEIGHT - 1) * max(self.unplaced - usual, 0)
        return len(self.seen) >= FIRST_SEARCH and news >= wait

    def begin_search(self) -> None:
        self.unplaced_share = self.unplaced / max(self.since_search, 1)
        self.since_search = self.unplaced = 0


class Search(NamedTuple):
    """All that a search reads, so that it may run in a thread."""

    application: str
    samples: Sequence[Sample]
    sites: Sites
    idle: Sequence[str]
    """The sites that may give way, the longest idle first."""
    absent: Marks
    of_rows: bool
    """Whether the samples are graded rows, which do not say what tools or schema their requests have."""
    keyring: Keyring
    now_ms: int

    def run(self, command_id: str) -> FoundSites | None:
        known, digest = self.sites.by_id, partial(self.keyring.digest, "site", self.application)
        found = new_sites(self.samples, list(known.values()), self.absent, digest, self.now_ms)
        if self.of_rows:
            found = [
                replace(site, usual=tuple(sorted({*site.usual} - {*self.absent.tolist()}))) for site in found
            ]
        needed = {site.within for site in (*known.values(), *found)}
        spare = [site_id for site_id in self.idle if site_id not in needed]
        found = found[: MAX_SITES - len(known) + len(spare)]
        if not found:
            return None
        return FoundSites(
            id=command_id,
            time_ms=self.now_ms,
            application=self.application,
            found_at=self.sites.revision,
            sites=tuple(found),
            retired=tuple(spare[: max(len(known) + len(found) - MAX_SITES, 0)]),
        )


class CallSites:
    def __init__(self, keyring: Keyring, shared: SharedState) -> None:
        self._keyring = keyring
        self._shared = shared
        self._marker = Marker(keyring.secret)
        self._trees: dict[str, tuple[dict[str, Site], SiteTree]] = {}
        self._recent: dict[str, _Recent] = {}
        self._later_turns: LRUCache[int, int] = LRUCache(MAX_GIVEN)
        self._room = 1.0
        self.in_rules: Collection[str] = ()
        """The ids that rules name. Such a site never gives way."""

    def keep_to(self, applications: Collection[str]) -> None:
        self._room = min(max(FULL_SAMPLES / len(applications), 1 / 8), 1.0)
        for kept in (self._trees, self._recent):
            for name in kept.keys() - applications:
                del kept[name]

    def tree(self, application: str) -> SiteTree:
        sites, built = self._shared.control.of(application).sites.by_id, self._trees.get(application)
        if built is None or built[0] is not sites:
            built = self._trees[application] = sites, SiteTree(sites.values())
            if recent := self._recent.get(application):
                recent.since_find = 0  # more sites may follow, so the next search comes soon
        return built[1]

    def sample(self, ask: Ask, reading: Reading) -> Sample:
        return Sample(self._marker.marks(ask), hash(ask.latest), reading.features, len(ask.latest))

    def labels(self, ask: Ask, application: str) -> list[str]:
        """The ids and names by which a rule can mean this request's site."""
        site = self.tree(application).place(self._marker.marks(ask))
        return self._shared.control.of(application).sites.labels(site)

    def note(self, ask: Ask, sample: Sample, site: str, event: RequestEvent, now_ms: int) -> None:
        recent = self._recent.get(event.application)
        if recent is None:
            recent = self._recent[event.application] = _Recent(now_ms)
        if site:
            recent.used_ms[site] = now_ms
        is_later = ask.first_answer is not None and not self._follows_examples(ask, sample, event.application)
        if is_later or ask.bound_model:
            return
        whole, side = event.situation.site or label_key(event.situation.intent), side_of(event.situation)
        recent.seen.append(Seen(sample, event.id, side and sided(whole, side)))
        recent.marks += len(sample.marks)
        while len(recent.seen) > self._room * MAX_RECENT or recent.marks > self._room * MAX_MARKS:
            recent.marks -= len(recent.seen.popleft().sample.marks)
        recent.since_search += 1
        recent.unplaced += bool(ask.system and not site)
        recent.since_find += 1

    def seen(self, application: str) -> list[Seen]:
        """The latest requests that began a conversation, the oldest first."""
        return list(self._recent[application].seen) if application in self._recent else []

    def due(self) -> list[str]:
        """The applications to search now. While nothing is found, the searches grow further apart."""
        return [name for name, recent in self._recent.items() if recent.is_due]

    def search(self, application: str, now_ms: int, given: Sequence[Sample] = ()) -> Search:
        """Of the recent requests, or of a warm start's rows."""
        sites, recent = self._shared.control.of(application).sites, self._recent.get(application)
        idle = self._idle(sites, recent, now_ms) if recent else []
        if recent and not given:
            recent.begin_search()
        samples = given or [seen.sample for seen in self.seen(application)]
        return Search(
            application, samples, sites, idle, self._marker.absent, bool(given), self._keyring, now_ms
        )

    def _idle(self, sites: Sites, recent: _Recent, now_ms: int) -> list[str]:
        recent.used_ms = {
            site.id: recent.used_ms.get(site.id, max(site.founded_ms, recent.began_ms))
            for site in sites.by_id.values()
        }
        return [
            site_id
            for site_id in sorted(recent.used_ms, key=recent.used_ms.__getitem__)
            if now_ms - recent.used_ms[site_id] > IDLE_MS
            and site_id not in sites.names
            and site_id not in self.in_rules
        ]

    def _follows_examples(self, ask: Ask, sample: Sample, application: str) -> bool:
        """Whether its earlier turns have come before with another question, as a few-shot prompt's do."""
        opening = hash((application, ask.first_answer, ask.user_turns[:-1]))
        before, self._later_turns[opening] = self._later_turns.get(opening), sample.question
        return len(ask.user_turns) > 1 and before not in (None, sample.question)


def spread(asks: Sequence[Ask]) -> list[Ask]:
    """As many of a warm start's rows as one search takes, in an order that the file's does not decide."""
    shuffled = sorted(asks, key=lambda ask: crc32(f"{ask.latest}{ask.system}".encode(errors="replace")))
    words = accumulate(min(len(ask.system), sum(SYSTEM_CHARS)) // 5 for ask in shuffled[:MAX_GIVEN])
    return shuffled[: sum(total <= 4 * MAX_MARKS for total in words)]
