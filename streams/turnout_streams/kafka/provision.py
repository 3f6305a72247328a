"""Creates the topics, and checks those that exist."""

import asyncio
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from aiokafka.admin import NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import TopicAlreadyExistsError, for_code

from turnout.domain.errors import ConfigError
from turnout_streams.kafka.cluster import Cluster, partitions_in_use
from turnout_streams.kafka.connection import REQUEST_SEC
from turnout_streams.kafka.topics import Topic, full_name, layout

DEFAULT_REPLICAS = 3


class Provision(NamedTuple):
    partitions: int
    created: list[str]
    verified: list[str]
    notes: list[str]
    """Differences that lose no data."""


async def provision(cluster: Cluster, *, create: bool = True) -> Provision:
    """Never changes a topic that exists. Raises `ConfigError` if one is unfit."""
    settings, topics = cluster.settings, layout(cluster.settings)
    counts = await cluster.partition_counts()
    missing = [name for name in topics if name not in counts and create]
    if missing:
        await _create(cluster, missing, counts.get("requests", settings.partitions))
        async with asyncio.timeout(REQUEST_SEC):
            while len(counts := await cluster.partition_counts()) < len(topics):
                await asyncio.sleep(0.1)
    partitions = partitions_in_use(settings, counts)
    found = await topic_settings(cluster, [name for name in topics if name not in missing])
    faults: list[str] = []
    notes: list[str] = []
    for name, actual in found.items():
        faults += _differences(full_name(settings, name), topics[name].required, actual)
        notes += _differences(full_name(settings, name), topics[name].advised, actual)
    if faults:
        raise ConfigError(f"{'; '.join(faults)}. Data could be lost, so change that with Kafka's own tools")
    if partitions != settings.partitions:
        notes.append(f"the topics have {partitions} partitions, not the {settings.partitions} of the config")
    created, verified = ([full_name(settings, name) for name in names] for names in (missing, found))
    return Provision(partitions, created, verified, notes)


async def topic_settings(cluster: Cluster, topics: Iterable[str]) -> dict[str, dict[str, str]]:
    names = {full_name(cluster.settings, topic): topic for topic in topics}
    resources = [ConfigResource(ConfigResourceType.TOPIC, name) for name in names]
    found = {}
    for response in await cluster.admin.describe_configs(resources):
        for error_code, _, _, name, entries in response.resources:
            if error_code:
                raise for_code(error_code)(name)
            found[names[name]] = {entry[0]: entry[1] for entry in entries}
    return found


async def _create(cluster: Cluster, names: list[str], partitions: int) -> None:
    settings, topics = cluster.settings, layout(cluster.settings)
    brokers = len((await cluster.admin.describe_cluster())["brokers"])
    replicas = settings.replication_factor or min(DEFAULT_REPLICAS, brokers)

    def new_topic(name: str, topic: Topic) -> NewTopic:
        config = topic.advised | topic.required | {"min.insync.replicas": str(max(1, replicas - 1))}
        return NewTopic(name, partitions if topic.partitioned else 1, replicas, topic_configs=config)

    wanted = [new_topic(full_name(settings, name), topics[name]) for name in names]
    for name, error_code, message in (await cluster.admin.create_topics(wanted)).topic_errors:
        if error_code not in (0, TopicAlreadyExistsError.errno):
            raise ConfigError(f"Kafka would not create the topic {name}: {message}")


def _differences(topic: str, wanted: dict[str, str], actual: dict[str, str]) -> Iterator[str]:
    for name, value in wanted.items():
        if name in actual and set(actual[name].split(",")) != set(value.split(",")):
            yield f"{topic} has {name}={actual[name]}, not {value}"
