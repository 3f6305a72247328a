"""The health of models, from that of their deployments, and what they refuse."""

from collections.abc import Mapping
from dataclasses import replace

from turnout.config.model import Model
from turnout.routing.health import Condition, Health
from turnout.routing.refusals import Refusals
from turnout_gateway.runtime.clock import GatewayClock
from turnout_gateway.runtime.config import ConfigInForce


class ModelHealth:
    def __init__(self, config: ConfigInForce, clock: GatewayClock) -> None:
        self.deployments = Health()
        self.refusals = Refusals()
        self._config = config
        self._clock = clock

    def last_in_line(self) -> list[str]:
        """The models whose deployments are all unhealthy or resting now."""
        failing = set(self.deployments.last_in_line(self._clock.now_ms()))
        if not failing:
            return []
        catalog = self._config.current.catalog
        return [
            name for name, model in catalog.items() if all(each.id in failing for each in model.deployments)
        ]

    def by_deployment(self, model: Model) -> dict[str, Condition]:
        return {each.name: self.deployments.of(each.id, self._clock.now_ms()) for each in model.deployments}

    def of(self, model: Model) -> Condition:
        """That of its best deployment, with the counts of them all."""
        parts = self.by_deployment(model).values()
        return max(parts, key=lambda part: part.confidence)._replace(
            calls=sum(part.calls for part in parts),
            errors=sum(part.errors for part in parts),
            rate_limits=sum(part.rate_limits for part in parts),
        )

    def forget(self, model: Model, catalog: Mapping[str, Model] | None = None) -> None:
        """All that is known of it, but for the health of each deployment that `catalog` leaves as it was."""
        successor = catalog.get(model.name) if catalog else None
        self.refusals.forget(model.name)
        for old in model.deployments:
            others = successor.deployments if successor else ()
            if not any(replace(new, weight=old.weight, prices=old.prices) == old for new in others):
                self.deployments.forget(old.id)
