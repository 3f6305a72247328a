"""The few bytes of a prompt's features that leave the gateway: a random projection keyed by the secret."""

import hashlib

import numpy as np

from turnout.semantics.encoder import Encoded, Floats

FEATURE_DIMENSIONS = 512
"""Of four bits each. With 128, the projection's own noise hid half of what the words predict."""
_BLOCK = 128
"""Format version 1 kept the `folded` vector, with a byte for each dimension."""
_STEPS, _MOST_STEPS = 2 * FEATURE_DIMENSIONS**0.5, 7
_HALVES = np.stack(np.divmod(np.arange(256), 16), 1).astype(np.float32) - _MOST_STEPS
_TABLE_SIZE = 1 << 16
_EMBEDDING_WEIGHT = 1.5


class Projection:
    """A count sketch: each column is added to a dimension, with a sign, both drawn from the secret."""

    def __init__(self, secret: bytes) -> None:
        # SHAKE and not numpy's generator, whose stream may change between releases.
        stream = hashlib.shake_256(b"turnout features\0" + secret).digest(2 * _TABLE_SIZE + 4)
        draws = np.frombuffer(stream, dtype="<u2", count=_TABLE_SIZE)
        place, sign, block = draws % _BLOCK, draws // _BLOCK % 2, draws // (2 * _BLOCK)
        self._buckets = (block * _BLOCK + place) % FEATURE_DIMENSIONS + sign * FEATURE_DIMENSIONS
        self.key_id = stream[-4:].hex()
        """Tells apart the spaces of two secrets."""

    def project(self, encoded: Encoded) -> bytes:
        buckets = self._buckets.take(encoded.columns & (_TABLE_SIZE - 1))
        sums = np.bincount(buckets, encoded.values, 2 * FEATURE_DIMENSIONS)
        if size := len(encoded.embedding):
            weight = _EMBEDDING_WEIGHT * np.linalg.norm(encoded.values)
            sums = sums + np.bincount(
                self._buckets[:size], weight * encoded.embedding, 2 * FEATURE_DIMENSIONS
            )
        return packed((sums[:FEATURE_DIMENSIONS] - sums[FEATURE_DIMENSIONS:]).astype(np.float32))


def packed(vector: Floats) -> bytes:
    steps = np.rint(_unit(vector) * _STEPS) + _MOST_STEPS
    halves = np.minimum(np.maximum(steps, 0), 2 * _MOST_STEPS).astype(np.uint8)
    return bytes((halves[::2] << 4 | halves[1::2]).data)


def vector_of(features: bytes) -> Floats:
    """Of unit length, or zeros for a prompt without text."""
    if len(features) == FEATURE_DIMENSIONS // 2:
        return _unit(_HALVES.take(np.frombuffer(features, np.uint8), 0).ravel())
    blocks = np.resize(_unit(np.frombuffer(features, np.int8).astype(np.float32)), FEATURE_DIMENSIONS)
    return blocks * np.float32(_BLOCK / FEATURE_DIMENSIONS)


def folded(vector: Floats) -> Floats:
    """A coarser projection of the same prompt, which is quicker to work with."""
    return np.asarray(vector.reshape(-1, _BLOCK).sum(0))


def _unit(vector: Floats) -> Floats:
    return vector / np.float32(float(vector @ vector) ** 0.5 or 1.0)
