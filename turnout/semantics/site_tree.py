"""Finds a request's call site from its marks."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from turnout.domain.sites import Site
from turnout.semantics.marks import Marks, Source

LEAST_CONTAINED = 2 / 3
"""Of a site's marks. The rest may have been a name that its first requests happened to share."""
LEAST_TOOL_OVERLAP = 0.5
"""Of the tools that either has, the share that both have."""


def has(ordered: Marks, wanted: Marks) -> NDArray[np.bool_]:
    """Whether each of `wanted` is in `ordered`, which is sorted and not empty."""
    found: NDArray[np.bool_] = ordered.take(ordered.searchsorted(wanted), mode="clip") == wanted
    return found


class Rivals:
    """Sites that are tried together, of which a request has one at most.

    A system prompt counts first, and then the basis that was in use first, so that a new site takes no
    requests from an older one of another basis. Then the closest fit wins.
    """

    def __init__(self, sites: Sequence[Site]) -> None:
        self._sites = sites
        self._bases = list(dict.fromkeys(["system_prompt", *(site.basis for site in sites)]))
        self._sizes = np.array([len(site.marks) for site in sites])
        marks = np.array([mark for site in sites for mark in site.marks], dtype=np.uint32)
        order = marks.argsort()
        self._marks, self._owners = marks[order], np.repeat(np.arange(len(sites)), self._sizes)[order]
        self._least = self._sizes * np.array(
            [LEAST_TOOL_OVERLAP if site.basis == "tools" else LEAST_CONTAINED for site in sites]
        )

    def best(self, ordered: Marks) -> Site | None:
        hits = np.bincount(self._owners[has(ordered, self._marks)], minlength=len(self._sites))
        fits = []
        for index in (hits >= self._least).nonzero()[0].tolist():
            site, shared = self._sites[index], int(hits[index])
            others = len(Source.TOOLS.among(ordered)) - shared if site.basis == "tools" else 0
            if (share := shared / (len(site.marks) + others)) >= LEAST_TOOL_OVERLAP:
                fits.append((self._bases.index(site.basis), -share, -shared, index))
        return self._sites[min(fits)[-1]] if fits else None


class SiteTree:
    def __init__(self, sites: Iterable[Site]) -> None:
        within = defaultdict(list)
        for site in sites:
            within[site.within].append(site)
        self._rivals = {site_id: Rivals(each) for site_id, each in within.items()}

    def place(self, marks: Marks) -> str:
        """The id of the narrowest site that fits, or nothing."""
        site_id, ordered = "", np.sort(marks) if self._rivals else marks
        while (rivals := self._rivals.get(site_id)) and (site := rivals.best(ordered)):
            site_id = site.id
        return site_id
