"""Parsing YAML as people write it."""

import re
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from rllib_trpe.errors import InputError
from rllib_trpe.experiments.yaml_limits import validate_yaml_size
from rllib_trpe.settings import whole

_STRING_TAG, _MERGE_TAG = "tag:yaml.org,2002:str", "tag:yaml.org,2002:merge"


class _Constructor(SafeConstructor):
    """`1e6` is a count, and `no` and `off` are false, as they were to the old command."""

    def construct_text_or_number(self, node: Any) -> Any:
        if node.tag.endswith(":float"):
            number = self.construct_yaml_float(node)
            return whole(number) if re.search(r"[eE]\+?\d$", node.value) else number
        words = {"yes": True, "on": True, "no": False, "off": False}
        text = self.construct_yaml_str(node)
        return text if node.style else words.get(text.lower(), text)


for _tag in "float", "str":
    _Constructor.add_constructor(f"tag:yaml.org,2002:{_tag}", _Constructor.construct_text_or_number)


def parse_yaml(text: str | bytes) -> Any:
    """YAML 1.2, of which JSON is a part. Several documents that are mappings are joined."""
    return parse_yaml_with_anchors(text)[0]


def parse_yaml_with_anchors(text: str | bytes) -> tuple[Any, set[str]]:
    """Return what `parse_yaml` does, and the top-level keys whose values define an anchor.

    A top-level key is a name, and stays text even if it is `0.10` or `no`.
    """
    reader = YAML(typ="safe", pure=True)
    reader.Constructor = _Constructor
    documents, anchored_keys = [], set()
    try:
        validate_yaml_size(text)
        for node in reader.compose_all(text):
            for key, value in node.value if isinstance(node, MappingNode) else []:
                if isinstance(key, ScalarNode) and key.tag != _MERGE_TAG:
                    key.tag, key.style = _STRING_TAG, "'"
                    anchored_keys |= {key.value} if _has_anchor(value) else set()
            documents.append(reader.constructor.construct_document(node))
    except InputError:
        raise
    except (YAMLError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = (getattr(error, "problem", None) or str(error)).partition("\n")[0]
        problem = problem.partition(" with value ")[0]  # A duplicate key's value can fill pages.
        raise InputError(f"{f'line {mark.line + 1}: ' if mark else ''}{problem}.") from None
    first, *others = [document for document in documents if document is not None] or [None]
    for other in others:
        if (
            not isinstance(first, dict)
            or not isinstance(other, dict)
            or first.keys() & other.keys()
        ):
            raise InputError("its documents must each hold experiments, with different names.")
        first |= other
    return first, anchored_keys


def _list_children(node: Node) -> list[Node]:
    if isinstance(node, MappingNode):
        return [part for pair in node.value for part in pair]
    return [] if isinstance(node, ScalarNode) else node.value


def _has_anchor(node: Node) -> bool:
    return node.anchor is not None or any(map(_has_anchor, _list_children(node)))
