"""A call site: the place in an application's code that a request comes from, known by keyed marks."""

from typing import Literal

from turnout.domain.events import Record

MAX_SITES = 100
"""For each application."""

Basis = Literal["system_prompt", "schema", "tools", "filled_in", "message"]
"""What tells a site apart. `filled_in` is a value in the system prompt, such as a subject."""


class Site(Record, frozen=True, kw_only=True):
    id: str
    basis: Basis
    marks: tuple[int, ...]
    """A request of this site has most of them."""
    usual: tuple[int, ...] = ()
    """Others that its first requests all had. They are not needed, and no further site is founded on them."""
    within: str = ""
    """The site that a request must fit before this one is tried."""
    parent: str = ""
    """The site that this is a part of. It is not `within` if that one only resembles this."""
    founded_ms: int = 0
