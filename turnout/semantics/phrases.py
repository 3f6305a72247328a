"""What recurs in some texts: their marks, grouped into phrases by which of the texts have them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from turnout.semantics.marks import Marks

MAX_PHRASES = 500
NEARLY_ALL = 0.9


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

        is_fixed = np.zeros(len(flat) + 1, dtype=np.bool_)
        is_fixed[places] = np.repeat(counts >= NEARLY_ALL * len(texts), counts)
        by_fixed = np.add.reduceat(is_fixed[places - 1] | is_fixed[places + 1], starts, dtype=np.intp)
        offsets = np.add.reduceat(places - (lengths.cumsum() - lengths)[owners], starts) / counts
        tickets = np.random.default_rng(0).integers(1 << 50, size=len(texts))
        recurs = (counts > 1).nonzero()[0]
        _, firsts, phrase_of, sizes = np.unique(
            np.add.reduceat(tickets[owners], starts)[recurs],
            return_index=True,
            return_inverse=True,
            return_counts=True,
        )
        in_slot = np.bincount(phrase_of, (by_fixed >= NEARLY_ALL * counts)[recurs], len(sizes)) > 0
        position = np.full(len(sizes), np.inf)
        np.minimum.at(position, phrase_of, offsets[recurs])
        firsts = recurs[firsts]
        kept = np.argsort(-counts[firsts] * (sizes + 3 * in_slot) ** 2, kind="stable")[:MAX_PHRASES]

        self._marks, self._phrase_of, self._kept = marks[recurs], phrase_of, kept
        self.texts = np.zeros((len(kept), len(texts)), dtype=np.bool_)
        """Whether each text has it."""
        for row, first in zip(self.texts, firsts[kept], strict=True):
            row[owners[starts[first] : starts[first] + counts[first]]] = True
        self.count: NDArray[np.intp] = counts[firsts[kept]]
        self.position = position[kept]
        """How many words come before it."""
        self.fixed = int(sizes[counts[firsts] >= NEARLY_ALL * len(texts)].sum())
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
