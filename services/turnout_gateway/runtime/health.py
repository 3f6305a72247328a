"""The health of models, from that of their deployments."""

from turnout.config.model import Model
from turnout.routing.health import Condition, Health
from turnout_gateway.runtime.clock import GatewayClock
from turnout_gateway.runtime.config import ConfigInForce


class ModelHealth:
    def __init__(self, config: ConfigInForce, clock: GatewayClock) -> None:
        self.deployments = Health()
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

    def of(self, model: Model) -> Condition:
        """That of its best deployment, with the counts of them all."""
        parts = [self.deployments.of(each.id, self._clock.now_ms()) for each in model.deployments]
        return max(parts, key=lambda part: part.confidence)._replace(
            calls=sum(part.calls for part in parts),
            errors=sum(part.errors for part in parts),
            rate_limits=sum(part.rate_limits for part in parts),
        )

    def forget(self, model: Model) -> None:
        for deployment in model.deployments:
            self.deployments.forget(deployment.id)
