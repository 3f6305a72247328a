"""What recurs in some texts: their marks, grouped into phrases by which of the texts have them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from turnout.semantics.marks import Marks

MAX_PHRASES = 500
NEARLY_ALL = 0.9
RUN, DRIFT_WORDS = 4, 8
"""A mark counts if it is in a run of more than `RUN`, or if its place varies by at most `DRIFT_WORDS`."""


class Phrases:
    """A phrase is all the marks that exactly the same two or more texts have. Arrays are by phrase."""

    def __init__(self, texts: Sequence[Marks]) -> None:
        """At least one text has a mark."""
        lengths = np.array([len(text) for text in texts])
        flat, text_at = np.concatenate(texts), np.repeat(np.arange(len(texts)), lengths)
        keys = np.sort(flat.astype(np.uint64) << np.uint64(32) | np.arange(len(flat), dtype=np.uint64))
        places = (keys & np.uint64(0xFFFFFFFF)).astype(np.intp)
        marks, owners = flat[places], text_at[places]
        is_new = np.r_[True, marks[1:] != marks[:-1]]
        once = is_new | np.r_[True, owners[1:] != owners[:-1]]
        places, owners, starts = places[once], owners[once], is_new[once].nonzero()[0]
        marks, counts = flat[places[starts]], np.diff(starts, append=len(places))

        tickets = np.random.default_rng(0).integers(1, 1 << 50, size=len(texts))
        signatures = np.add.reduceat(tickets[owners], starts)

        def mean(values: ArrayLike) -> NDArray[np.float64]:
            return np.asarray(np.add.reduceat(values, starts, dtype=np.float64) / counts)

        def near(by_mark: NDArray[Any], distance: int) -> NDArray[Any]:
            """At each place, the values of the marks that lie this far before and after it."""
            laid_out = np.zeros(len(flat) + distance, dtype=by_mark.dtype)
            laid_out[places] = np.repeat(by_mark, counts)
            return np.stack([laid_out[places - distance], laid_out[places + distance]])

        # Long documents share many turns of speech, which lie anywhere and in no run.
        from_end = lengths.cumsum()[owners] - places
        from_start = lengths[owners] - from_end
        offsets = mean(from_start)
        spread = np.minimum(mean(from_start**2) - offsets**2, mean(from_end**2) - mean(from_end) ** 2)
        in_run = (near(signatures, RUN) == np.repeat(signatures, counts)).any(axis=0)
        settled = (spread <= DRIFT_WORDS**2) | (mean(in_run) >= NEARLY_ALL)
        is_fixed = settled & (counts >= NEARLY_ALL * len(texts))
        by_fixed = mean(near(is_fixed, 1).any(axis=0)) >= NEARLY_ALL

        recurs = ((counts > 1) & (settled | by_fixed)).nonzero()[0]
        _, firsts, phrase_of, sizes = np.unique(
            signatures[recurs], return_index=True, return_inverse=True, return_counts=True
        )
        in_slot = np.bincount(phrase_of, by_fixed[recurs], len(sizes)) > 0
        position = np.full(len(sizes), np.inf)
        np.minimum.at(position, phrase_of, offsets[recurs])
        firsts = recurs[firsts]
        kept = np.argsort(-counts[firsts] * (sizes + 3 * in_slot) ** 2, kind="stable")[:MAX_PHRASES]

        self._marks: Marks = marks[recurs]
        self._phrase_of, self._kept = phrase_of, kept
        self.texts = np.zeros((len(kept), len(texts)), dtype=np.bool_)
        """Whether each text has it."""
        for row, first in zip(self.texts, firsts[kept], strict=True):
            row[owners[starts[first] : starts[first] + counts[first]]] = True
        self.count: NDArray[np.intp] = counts[firsts[kept]]
        self.position = position[kept]
        """How many words come before it."""
        self.fixed = int(is_fixed.sum())
        """How many marks nearly all the texts have."""
        weights = self.texts.astype(np.float32)
        self.inside = weights @ weights.T >= NEARLY_ALL * self.count[:, None]
        """At `[a, b]`: whether nearly all the texts that have `a` have `b`."""
        self.alike = self.inside & self.inside.T
        self.own: NDArray[np.intp] = self.alike @ sizes[kept]
        """How many marks it has, with the phrases that nearly the same texts have."""
        self.shared: NDArray[np.intp] = self.inside @ sizes[kept]
        """How many marks its texts have in common."""
        self.in_slot: NDArray[np.bool_] = self.alike @ in_slot[kept]
        """Whether it comes next to the fixed wording, as what is filled in to a template does."""

    def marks(self, which: NDArray[np.bool_]) -> Marks:
        """Of these phrases, sorted."""
        return self._marks[np.isin(self._phrase_of, self._kept[which])]

    def distinct(self, which: NDArray[np.bool_]) -> int:
        """How many these phrases are, if those that are alike count as one."""
        return round(float((1 / self.alike[which][:, which].sum(axis=1)).sum()))
