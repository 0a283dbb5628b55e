"""Shows what the model would be given for a text. It needs neither torch nor an engine."""

from collections.abc import Sequence
from typing import Any

from vllm_omni_chatterbox.text.script import Line, Pause, Segment
from vllm_omni_chatterbox.text.script_file import ScriptChapter, write_script_file


def preview_json(script: Sequence[Line], warnings: Sequence[str], *, normalize: bool) -> dict[str, Any]:
    """Its "text" is a script, which as an input gives the same lines."""
    text = write_script_file([ScriptChapter(1, "", script)], marks_chapters=False, normalize=normalize)
    return {"lines": list(map(_as_json, script)), "text": "\n".join(text), "warnings": list(warnings)}


def _as_json(line: Line) -> dict[str, Any]:
    if isinstance(line, Segment):
        return {"type": "speech", "text": line.text, "spoken": line.spoken}
    if isinstance(line, Pause):
        return {"type": "pause", "seconds": line.seconds}
    return {"type": "voice", "name": line.name}
