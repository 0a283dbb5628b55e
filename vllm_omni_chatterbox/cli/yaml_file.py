"""Reads an operator's YAML. Its errors never quote the file, which may hold keys."""

from pathlib import Path
from typing import Any

import yaml

from vllm_omni_chatterbox.documents.encoding import decode_text


class _TextLoader(yaml.BaseLoader):
    """Every value stays the text that was typed. YAML would read the key 0123 as 83, and the language no as false."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise ValueError(f"line {key.start_mark.line + 1} repeats a name that an earlier line has")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_text(path: Path) -> str:
    try:
        return decode_text(path.read_bytes())
    except OSError as error:
        raise ValueError(f"it cannot be read: {error.strerror}") from error


def parse_yaml(text: str, *, typed: bool = False) -> Any:
    """Its values are strings, lists and dicts; with `typed`, also numbers and truth values."""
    try:
        return yaml.safe_load(text) if typed else yaml.load(text, _TextLoader)
    except yaml.YAMLError as error:
        place = f" at line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise ValueError(f"it is not valid YAML{place}; indent with spaces, and put odd values in quotes") from None
