"""The truth about a lane: a compacted partition of Kafka, written in rounds that count whole or not at all.

A round holds the state's changes, the input offsets that they came from, and the records that they gave rise
to. Each of its records names the offset at which its writer expected it to land. A round that landed
elsewhere, or only in part, is void. So a worker that has lost its partition without knowing cannot change the
state behind its successor, and a crash never leaves the state between two events.
"""

import os
import struct
import time
from collections.abc import Mapping, Sequence
from contextlib import aclosing
from typing import NamedTuple

import msgspec
from aiokafka import ConsumerRecord

from turnout.domain.errors import TurnoutError
from turnout_streams.kafka.cluster import Cluster, Shard
from turnout_streams.kafka.state import State
from turnout_streams.kafka.topics import STATE_TOMBSTONE_MS, Message

FORMAT_VERSION = 2
OUTBOX_PART_BYTES = 512 * 1024
STALE_SEC = STATE_TOMBSTONE_MS / 1000 / 2
"""A disk that is older than this may have missed deletions that compaction has since forgotten."""

_CHECKPOINT, _BOOKMARK = b"~checkpoint", b"~bookmark"
_HEADER, _PLACE = "round", struct.Struct(">8sQII")


class Checkpoint(msgspec.Struct, kw_only=True):
    version: int = FORMAT_VERSION
    partitions: int
    positions: dict[str, int] = {}
    """The next offset to take, by input topic."""
    outbox_parts: int = 0


class _Round(NamedTuple):
    lineage: bytes
    """The same for all rounds since the state was last begun from nothing."""
    start: int
    records: int


class _Bookmark(NamedTuple):
    """How much of the changelog the disk holds. It is never published."""

    lineage: bytes = b""
    offset: int = 0
    time_sec: float = 0.0


class Changelog:
    """After any error, call `restore` before anything else."""

    def __init__(self, cluster: Cluster, shard: Shard, state: State) -> None:
        self.shard = shard
        self.end = 0
        self.records_restored = 0
        self._cluster = cluster
        self._state = state
        self.lineage_of = b""

    async def restore(self) -> tuple[dict[str, int], list[Message]]:
        """Brings the disk up to date. Returns the input positions, and what may not have been sent yet."""
        self._state.unsaved.clear()
        self.end = (await self._cluster.end_offsets([self.shard]))[self.shard]
        stored = self._state.get_raw(_BOOKMARK)
        bookmark = msgspec.msgpack.decode(stored, type=_Bookmark) if stored else _Bookmark()
        is_usable = 0 < bookmark.offset <= self.end and time.time() - bookmark.time_sec < STALE_SEC
        void_keys = await self._replay(bookmark) if is_usable else None
        if void_keys is None:
            self._state.wipe()
            void_keys = await self._replay(_Bookmark())
        self.lineage_of = self.lineage_of or os.urandom(8)
        checkpoint = self._checkpoint()
        parts = (self._state.get_raw(b"~outbox/%d" % part) or b"" for part in range(checkpoint.outbox_parts))
        packed = b"".join(parts)
        outbox = msgspec.msgpack.decode(packed, type=list[Message]) if packed else []
        if void_keys:  # or else compaction would keep the void values
            self._state.unsaved.update({key: self._state.get_raw(key) for key in void_keys})
            await self.commit(checkpoint.positions, outbox)
        return checkpoint.positions, outbox

    async def commit(self, positions: Mapping[str, int], outbox: Sequence[Message]) -> None:
        """Stores the state's unsaved writes as one round, or raises `Displaced` if another was first."""
        writes = self._state.unsaved
        packed = msgspec.msgpack.encode(outbox) if outbox else b""
        starts = range(0, len(packed), OUTBOX_PART_BYTES)
        for part, start in enumerate(starts):
            writes[b"~outbox/%d" % part] = packed[start : start + OUTBOX_PART_BYTES]
        checkpoint = Checkpoint(
            partitions=self._cluster.partitions, positions=dict(positions), outbox_parts=len(starts)
        )
        self.end = await _append(self._cluster, self.shard, self.lineage_of, self.end, writes, checkpoint)
        self._state.save(
            writes | {_CHECKPOINT: msgspec.msgpack.encode(checkpoint)} | self._bookmark(self.end)
        )
        writes.clear()

    async def _replay(self, bookmark: _Bookmark) -> set[bytes] | None:
        """Returns the keys whose last record is void, or None if the disk belongs to another lineage."""
        self.lineage_of = bookmark.lineage
        reader, confirmed = _Rounds(), not bookmark.offset
        # From one record back, so that even a disk with nothing to catch up on meets its lineage.
        async with aclosing(self._cluster.read(self.shard, max(0, bookmark.offset - 1), self.end)) as reads:
            while not reader.finished:
                records = await anext(reads, None)
                whole = reader.finish(self.end) if records is None else reader.feed(records)
                writes: dict[bytes, bytes | None] = {}
                for found, entries in whole:
                    if found.lineage != self.lineage_of and self.lineage_of:
                        if bookmark.offset:
                            return None
                        self._state.wipe()
                        writes.clear()
                    self.lineage_of, confirmed = found.lineage, True
                    writes |= entries
                if whole and not reader.void_keys:
                    writes |= self._bookmark(found.start + found.records)
                self._state.save(writes)
                self.records_restored += len(records or ())
        return reader.void_keys if confirmed else None

    def _bookmark(self, offset: int) -> dict[bytes, bytes]:
        return {_BOOKMARK: msgspec.msgpack.encode(_Bookmark(self.lineage_of, offset, time.time()))}

    def _checkpoint(self) -> Checkpoint:
        stored, partitions = self._state.get_raw(_CHECKPOINT), self._cluster.partitions
        found = (
            msgspec.msgpack.decode(stored, type=Checkpoint) if stored else Checkpoint(partitions=partitions)
        )
        if found.version > FORMAT_VERSION:
            raise TurnoutError(f"the workers' state has format {found.version}: upgrade Turnout to open it")
        if found.partitions != partitions:
            problem = (
                f"the topics have {partitions} partitions, and the state was made for {found.partitions}"
            )
            raise TurnoutError(f"{problem}: run `turnout rebuild`")
        return found


class _Rounds:
    """Sorts a changelog's records into whole rounds and void ones. Compaction may have thinned either."""

    def __init__(self) -> None:
        self.void_keys: set[bytes] = set()
        self.finished = False
        self._round: _Round | None = None
        self._entries: dict[bytes, bytes | None] = {}

    def feed(self, records: list[ConsumerRecord]) -> list[tuple[_Round, dict[bytes, bytes | None]]]:
        whole = []
        for record in records:
            found = _round_of(record)
            if found != self._round:
                whole += self._settle(record.offset)
                self._round = found
            self._entries[record.key] = record.value
        return whole

    def finish(self, end: int) -> list[tuple[_Round, dict[bytes, bytes | None]]]:
        self.finished = True
        return self._settle(end)

    def _settle(self, next_offset: int) -> list[tuple[_Round, dict[bytes, bytes | None]]]:
        entries, self._entries = self._entries, {}
        if self._round and next_offset >= self._round.start + self._round.records:
            self.void_keys.difference_update(entries)
            return [(self._round, entries)]
        self.void_keys.update(entries)
        return []


async def begin_anew(cluster: Cluster, shard: Shard, entries: Mapping[str, bytes]) -> int:
    """Starts a lineage that holds only `entries` and has taken no input. Returns its first offset."""
    start = (await cluster.end_offsets([shard]))[shard]
    writes = {key.encode(): value for key, value in entries.items()}
    await _append(cluster, shard, os.urandom(8), start, writes, Checkpoint(partitions=cluster.partitions))
    return start


async def _append(
    cluster: Cluster,
    shard: Shard,
    lineage: bytes,
    start: int,
    writes: Mapping[bytes, bytes | None],
    checkpoint: Checkpoint,
) -> int:
    entries = [*writes.items(), (_CHECKPOINT, msgspec.msgpack.encode(checkpoint))]
    records = [
        (key, value, [(_HEADER, _PLACE.pack(lineage, start, len(entries), index))])
        for index, (key, value) in enumerate(entries)
    ]
    await cluster.write_at(shard, start, records)
    return start + len(records)


def _round_of(record: ConsumerRecord) -> _Round | None:
    for name, value in record.headers:
        if name == _HEADER and value and len(value) == _PLACE.size:
            lineage, start, records, index = _PLACE.unpack(value)
            return _Round(lineage, start, records) if record.offset == start + index else None
    return None
