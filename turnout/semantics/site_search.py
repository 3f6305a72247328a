"""Finds new call sites in a sample of requests. A site that is known is never changed."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from turnout.domain.sites import Basis, Site
from turnout.semantics.contrast import FEWEST, stand_out
from turnout.semantics.marks import PASSAGE, Marks, Source, by_source
from turnout.semantics.phrases import NEARLY_ALL, Phrases
from turnout.semantics.site_tree import LEAST_TOOL_OVERLAP, Rivals, has

LEAST_SHARE = 0.004
"""Of the sample. A site also needs `FEWEST` requests."""
KEPT_MARKS, USUAL_MARKS = 32, 128
USUAL_SHARE = 0.75
"""The tools or the schema that this share of a site's requests have are its own, and make no part of it."""
MAX_DEPTH = 5
SHORT_TEMPLATE = 6
"""With fewer marks, what opens many longer prompts is a habit, such as "You are a"."""
DOCUMENT_TIMES = 3
"""A passage that is this many times as long as the wording around it is a document."""
MAX_VARIANTS = 12
"""More passages than this in one template, or sets of tools, are a pool that it is filled in from."""

_SOURCES: dict[Basis, Source] = {
    "system_prompt": Source.SYSTEM,
    "schema": Source.SCHEMA,
    "tools": Source.TOOLS,
    "filled_in": Source.SYSTEM,
    "message": Source.MESSAGE,
}
Mask = NDArray[np.bool_]


class Sample(NamedTuple):
    """What the search knows of a request. It holds no text."""

    marks: Marks
    question: int
    """Equal for equal messages."""
    features: bytes
    chars: int


class _Row(NamedTuple):
    sample: Sample
    ordered: Marks
    by_source: list[Marks]


class _Find(NamedTuple):
    marks: Marks
    own: Marks
    """Those that the requests around it lack."""
    rows: list[_Row]


def new_sites(
    samples: Sequence[Sample], known: Sequence[Site], absent: Marks, digest: Callable[..., str], now_ms: int
) -> list[Site]:
    """The wider come first. `absent` are the marks of having no schema or tools, and `digest` makes ids."""
    sites, least = {site.id: site for site in known}, max(FEWEST, round(LEAST_SHARE * len(samples)))
    rows = [_Row(sample, np.sort(sample.marks), by_source(sample.marks)) for sample in samples]
    waiting: deque[tuple[Site | None, list[_Row], int]] = deque([(None, rows, 1)])
    while waiting:
        site, rows, depth = waiting.popleft()
        level = _Level(site, rows, least, absent)
        level.place([each for each in sites.values() if each.within == level.id])
        for basis in _SOURCES:
            for find in level.finds(basis):
                new = level.site_of(find, basis, digest, now_ms)
                sites.setdefault(new.id, new)
            level.place([each for each in sites.values() if each.within == level.id])
        for site_id, count in Counter(each.id for each in level.placed if each).most_common():
            if count >= least and depth < MAX_DEPTH:
                inner = [row for row, at in zip(rows, level.placed, strict=True) if at is sites[site_id]]
                waiting.append((sites[site_id], inner, depth + 1))
    return list(sites.values())[len(known) :]


class _Level:
    """The requests that fit one site, or all of them, and the sites that are tried next."""

    def __init__(self, site: Site | None, rows: list[_Row], least: int, absent: Marks) -> None:
        self.id = site.id if site else ""
        self.placed: list[Site | None] = [None] * len(rows)
        self._site, self._rows, self._least, self._absent = site, rows, least, absent
        self._known = np.array([*site.marks, *site.usual] if site else [], dtype=np.uint32)
        self._rivals = 0
        self._phrases: dict[Source, tuple[list[int], Phrases | None]] = {}

    def place(self, sites: Sequence[Site]) -> None:
        if len(sites) > self._rivals:
            rivals, self._rivals = Rivals(sites), len(sites)
            self.placed = [rivals.best(row.ordered) for row in self._rows]

    def finds(self, basis: Basis) -> Iterator[_Find]:
        source = _SOURCES[basis]
        # A new system prompt is a site of its own, whatever tools it shares with another.
        outranks = self._site is None and basis == "system_prompt"
        free = np.array([at is None or (outranks and at.basis != basis) for at in self.placed])
        if free.sum() < self._least or (basis == "filled_in" and self._site is None):
            return iter(())
        if source in (Source.SCHEMA, Source.TOOLS):
            return self._sets(source, free)
        indexes, phrases = self._phrases_of(source, free)
        if phrases is None:
            return iter(())
        rows = [self._rows[index] for index in indexes]
        if basis == "filled_in":
            return self._taken(phrases, _telling_values(phrases, rows), rows, free, phrases.alike)
        if self._site and phrases.fixed >= (SHORT_TEMPLATE if source is Source.SYSTEM else PASSAGE):
            return self._taken(phrases, _variants(phrases), rows, free[indexes], phrases.alike)
        lengths = np.array([len(row.by_source[source]) for row in rows])
        templates = _templates(phrases, lengths if source is Source.SYSTEM else None)
        marked_by = phrases.alike if self._site else phrases.inside
        return self._taken(phrases, templates, rows, free[indexes], marked_by)

    def site_of(self, find: _Find, basis: Basis, digest: Callable[..., str], now_ms: int) -> Site:
        """It stands beside this level's site, and is no part of it, if it lacks what that one rests on."""
        marks = find.marks
        if basis != "tools" and len(marks) > KEPT_MARKS:
            own = find.own[: KEPT_MARKS // 2]
            marks = np.union1d(own, np.setdiff1d(marks, own)[: KEPT_MARKS - len(own)])
        rows, source = find.rows[:64], _SOURCES[basis]
        found, counts = np.unique(
            np.concatenate([np.unique(row.ordered) for row in rows]), return_counts=True
        )
        common = np.setdiff1d(found[counts >= NEARLY_ALL * len(rows)], Source.TOOLS.among(found))
        tools = _sets_of(Source.TOOLS, rows)
        typical = _typical(tools)
        if sum(_overlap(each, typical) for each in tools) >= USUAL_SHARE * len(rows):
            common = np.union1d(common, np.array(list(typical), dtype=np.uint32))
        common, known = np.setdiff1d(common, marks), source.among(self._known)
        if basis in ("schema", "tools"):
            is_beside = len(known) > 0
        else:
            is_beside = basis != "filled_in" and bool((~has(found, known)).sum() >= 3)
        return Site(
            id=f"s{digest(self.id, basis, str(marks.tolist()))[:7]}",
            basis=basis,
            marks=tuple(marks.tolist()),
            usual=tuple(mark for source in Source for mark in source.among(common)[:USUAL_MARKS].tolist()),
            within=self.id,
            parent=self._site.parent if self._site and is_beside else self.id,
            founded_ms=now_ms,
        )

    def _phrases_of(self, source: Source, free: Mask) -> tuple[list[int], Phrases | None]:
        """Within a site all its requests count, so that the last of its variants is not taken for fixed."""
        if source not in self._phrases:
            indexes = list(range(len(free))) if self._site else free.nonzero()[0].tolist()
            if source is Source.MESSAGE:  # a question that is often asked is no template
                indexes = list({self._rows[index].sample.question: index for index in indexes}.values())
            texts = [self._rows[index].by_source[source] for index in indexes]
            enough = sum(len(text) > 0 for text in texts) >= self._least
            self._phrases[source] = indexes, Phrases(texts) if enough else None
        return self._phrases[source]

    def _taken(
        self, phrases: Phrases, order: NDArray[np.intp], rows: list[_Row], free: Mask, marked_by: Mask
    ) -> Iterator[_Find]:
        """Each phrase in turn takes its requests, unless most of them have a site by then."""
        for phrase in order:
            members = phrases.texts[phrase] & free
            if members.sum() < max(self._least, phrases.count[phrase] / 4):
                continue
            own = phrases.marks(phrases.alike[phrase])
            is_whole = self._site is not None and phrases.count[phrase] >= NEARLY_ALL * len(rows)
            if not is_whole and not has(own, self._known).any():
                free = free & ~members
                yield _Find(phrases.marks(marked_by[phrase]), own, [rows[at] for at in members.nonzero()[0]])

    def _sets(self, source: Source, free: Mask) -> Iterator[_Find]:
        """Requests with much the same tools, or with the same schema, around the commonest sets."""
        rows = [self._rows[index] for index in free.nonzero()[0]]
        sets = _sets_of(source, rows)
        usual = frozenset(source.among(self._known if self._site else self._absent).tolist())
        left = Counter(each for each in sets if not _overlap(each, usual))
        clusters: list[dict[frozenset[int], int]] = []
        while left and len(clusters) < 8 * MAX_VARIANTS:
            commonest = max(left, key=left.__getitem__)
            clusters.append({each: left.pop(each) for each in list(left) if _overlap(each, commonest)})
        if self._site and sum(sum(cluster.values()) > 1 for cluster in clusters) > MAX_VARIANTS:
            return
        for cluster in clusters:
            members = [index for index, each in enumerate(sets) if each in cluster]
            typical = _typical([sets[index] for index in members])
            is_usual = _overlap(typical, usual) if usual else len(members) >= USUAL_SHARE * len(rows)
            if len(members) >= self._least and typical and not is_usual:
                marks = np.array(sorted(typical), dtype=np.uint32)
                yield _Find(marks, marks, [rows[index] for index in members])


def _sets_of(source: Source, rows: Sequence[_Row]) -> list[frozenset[int]]:
    return [frozenset(row.by_source[source].tolist()) for row in rows]


def _typical(sets: Sequence[frozenset[int]]) -> frozenset[int]:
    counts = Counter(mark for each in sets for mark in each)
    return frozenset(mark for mark, count in counts.items() if 2 * count > len(sets))


def _overlap(one: frozenset[int], other: frozenset[int]) -> bool:
    return len(one & other) >= LEAST_TOOL_OVERLAP * len(one | other)


def _templates(phrases: Phrases, lengths: NDArray[np.intp] | None) -> NDArray[np.intp]:
    """The widest passages, the earliest first, since a document comes after its template's opening.

    With the texts' `lengths`, shorter wording counts too, unless it is only what longer templates share.
    """
    is_passage = phrases.own >= PASSAGE
    is_template, narrower = is_passage.copy(), phrases.inside & ~phrases.alike
    if lengths is not None:
        is_most = 2 * phrases.shared * phrases.count >= phrases.texts @ lengths
        for phrase in (~is_passage & ((phrases.own >= SHORT_TEMPLATE) | is_most)).nonzero()[0]:
            longer = narrower[:, phrase] & (phrases.own >= phrases.own[phrase])
            is_template[phrase] = 2 * phrases.texts[longer].any(axis=0).sum() < phrases.count[phrase]
    is_template &= ~(narrower @ is_template)
    for phrase in (is_template & (phrases.own >= DOCUMENT_TIMES * PASSAGE)).nonzero()[0]:
        around = is_template & is_passage & (phrases.position < phrases.position[phrase])
        around &= DOCUMENT_TIMES * phrases.own <= phrases.own[phrase]
        filled_in = phrases.texts[around].any(axis=0) & phrases.texts[phrase]
        is_template[phrase] = 2 * filled_in.sum() < phrases.count[phrase]
    widest: NDArray[np.intp] = is_template.nonzero()[0]
    return widest[np.lexsort((-phrases.count[widest], phrases.position[widest], ~is_passage[widest]))]


def _variants(phrases: Phrases) -> NDArray[np.intp]:
    """The paragraphs that some of a template's requests have, the commonest first."""
    passages = (phrases.own >= PASSAGE) & (phrases.count < NEARLY_ALL * phrases.texts.shape[1])
    if phrases.distinct(passages) > MAX_VARIANTS:
        return np.arange(0)
    if phrases.fixed >= PASSAGE:
        passages &= phrases.own < DOCUMENT_TIMES * phrases.fixed
    return _commonest_first(phrases, passages)


def _telling_values(phrases: Phrases, rows: Sequence[_Row]) -> NDArray[np.intp]:
    """What is filled in and goes with other questions, as a subject does and a name does not."""
    telling = phrases.in_slot | (phrases.own >= PASSAGE)
    distinct = list({row.sample.question: index for index, row in enumerate(rows)}.values())
    samples = [rows[index].sample for index in distinct]
    telling[telling] = stand_out(
        phrases.texts[telling][:, distinct],
        [each.features for each in samples],
        [each.chars for each in samples],
    )
    return _commonest_first(phrases, telling)


def _commonest_first(phrases: Phrases, which: Mask) -> NDArray[np.intp]:
    chosen = which.nonzero()[0]
    return chosen[np.argsort(-phrases.count[chosen], kind="stable")]
