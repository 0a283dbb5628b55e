"""How a server tells its client of fields that had no effect."""

import json
from collections.abc import Sequence

from vllm_omni_chatterbox.voices.names import means_built_in

HEADER_BYTES = 3000  # proxies commonly refuse over 4 kB of headers
MOST_IN_HEADER = 50


def warnings_header(warnings: Sequence[str]) -> dict[str, str]:
    """`X-Warnings`, as a JSON list of as many as fit. It is left out if there are none."""
    shown = list(warnings[:MOST_IN_HEADER])
    while len(json.dumps(shown)) > HEADER_BYTES:
        shown.pop()
    rest = [f"and {len(warnings) - len(shown)} more"] if len(shown) < len(warnings) else []
    return {"x-warnings": json.dumps(shown + rest).replace("\x7f", "")} if warnings else {}


def overruled_voice(voice: str | None, *, has_clip: bool) -> list[str]:
    """A warning if a clip takes the place of a named voice. Clients that must name one send a stock name."""
    is_named = not means_built_in(voice or "")
    return ["voice had no effect, since ref_audio was given"] if is_named and has_clip else []
