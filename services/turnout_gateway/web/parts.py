"""How a route names the parts of the gateway that it uses."""

from typing import Annotated, Any

from fastapi import Depends, Request

from turnout.config.load import Config
from turnout.pipeline.transport import Transport
from turnout.state.shared import SharedState
from turnout_gateway.request.admission import Admission
from turnout_gateway.runtime.clock import GatewayClock
from turnout_gateway.runtime.config import ConfigInForce


def part(kind: type[object]) -> Any:
    """For `Annotated[Kind, part(Kind)]`: the one of that kind among the app's `state.parts`."""

    async def find(request: Request) -> object:
        return request.app.state.parts[kind]

    return Depends(find)


async def _current_config(request: Request) -> Config:
    config: ConfigInForce = request.app.state.parts[ConfigInForce]
    return config.current


TheConfig = Annotated[Config, Depends(_current_config)]
"""As it was when the request came."""
TheClock = Annotated[GatewayClock, part(GatewayClock)]
TheShared = Annotated[SharedState, part(SharedState)]
TheTransport = Annotated[Transport, part(Transport)]
TheAdmission = Annotated[Admission, part(Admission)]
