"""YAML, read so that `${NAME}` may stand anywhere and digits that may be text keep their spelling."""

import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import RoundTripConstructor
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

# Inside {…} or […], YAML would take a variable's braces for a mapping. Private characters stand in for them.
_VARIABLE, _HIDDEN = re.compile(rb"\$\{(\w+)\}"), "$\ue000\\1\ue001".encode()
_STAND_IN = re.compile("\\$\ue000(\\w+)\ue001")
_SCIENTIFIC = re.compile(r"[-+]?([\d.]+e[-+]?\d+|\.nan|\.inf)", re.IGNORECASE)


class _Constructor(RoundTripConstructor):
    def construct_document(self, node: Any) -> Any:
        self._in_params = _under_params(node)
        return super().construct_document(node)

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        if not isinstance(node, ScalarNode):
            return super().construct_object(node, deep)
        written = node.value = _STAND_IN.sub(r"${\1}", node.value)
        value = super().construct_object(node, deep)
        # The key 0042 and the keyword 1.10 must not become 42 and 1.1. Where a number is wanted, the schema
        # reads one from the text. It cannot read a whole number from 1e6, so exponents stay numbers.
        is_number = str(node.tag).endswith((":int", ":float")) and not _SCIENTIFIC.fullmatch(written)
        return written if is_number and str(value) != written and node not in self._in_params else value


def _under_params(root: Node) -> set[Node]:
    """A model's `params` have no schema to read a number from text, so there 0.20 must stay a number."""
    seen: set[tuple[Node, bool]] = set()
    waiting = [(root, False)]
    while waiting:
        node, inside = place = waiting.pop()
        if place not in seen and not isinstance(node, ScalarNode):
            if isinstance(node, MappingNode):
                waiting += [(value, inside or key.value == "params") for key, value in node.value]
            else:
                waiting += [(item, inside) for item in node.value]
        seen.add(place)
    return {node for node, inside in seen if inside}


def load_yaml(raw: bytes) -> Any:
    """Mappings and lists keep their line numbers. Raises what the parser raises."""
    yaml = YAML()
    yaml.Constructor = _Constructor
    return yaml.load(_VARIABLE.sub(_HIDDEN, raw))
