"""The sentences that an evaluation speaks."""

from dataclasses import dataclass
from pathlib import Path

from vllm_omni_chatterbox.documents.encoding import decode_text
from vllm_omni_chatterbox.errors import blame

DEFAULT_SENTENCES = Path(__file__).with_name("sentences.txt")


@dataclass(frozen=True)
class Item:
    text: str
    clip: Path | None = None


def read_items(path: Path = DEFAULT_SENTENCES) -> list[Item]:
    """A sentence a line. A `.lst` file is Seed-TTS's: `name|the clip's text|clip|text`, clips beside the list."""
    with blame(str(path)):
        lines = [line.strip() for line in decode_text(path.read_bytes()).splitlines()]
        is_list = path.suffix == ".lst" or all(line.count("|") >= 3 for line in lines if line)
        items = [_listed(line, number, path) if is_list else Item(line) for number, line in enumerate(lines, 1) if line]
        if not items:
            raise ValueError("it holds no sentence")
    return items


def _listed(line: str, number: int, path: Path) -> Item:
    if len(fields := [field.strip() for field in line.split("|")]) < 4 or not fields[3]:
        raise ValueError(f"line {number} is not name|the clip's text|clip|text")
    if not (clip := path.parent / fields[2]).is_file():
        raise ValueError(f"line {number} names the clip {clip}, which is missing")
    return Item(fields[3], clip)
