"""Shows what the model would be given for a text. It needs neither torch nor an engine."""

from collections.abc import Iterable, Sequence
from typing import Any

from vllm_omni_chatterbox.text.script import Line, Pause, Segment
from vllm_omni_chatterbox.text.tags import voice_tag


def preview_lines(script: Iterable[Line]) -> list[str]:
    """A segment a line. Pauses and changes of voice stand on lines of their own, as their tags."""
    return [_as_text(line) for line in script]


def preview_json(script: Sequence[Line], warnings: Sequence[str]) -> dict[str, Any]:
    return {"lines": list(map(_as_json, script)), "text": "\n".join(preview_lines(script)), "warnings": list(warnings)}


def _as_text(line: Line) -> str:
    if isinstance(line, Segment):
        return line.spoken
    return f"[pause:{round(line.seconds, 3):g}s]" if isinstance(line, Pause) else voice_tag(line.name)


def _as_json(line: Line) -> dict[str, Any]:
    if isinstance(line, Segment):
        return {"type": "speech", "text": line.text, "spoken": line.spoken}
    if isinstance(line, Pause):
        return {"type": "pause", "seconds": line.seconds}
    return {"type": "voice", "name": line.name}
