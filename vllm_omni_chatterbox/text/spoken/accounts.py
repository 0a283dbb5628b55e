"""The ways in which English accounts write a negative amount. Elsewhere, brackets and dashes are punctuation."""

from vllm_omni_chatterbox.text.spoken import amounts
from vllm_omni_chatterbox.text.spoken.grammar import (
    READ_AMOUNT,
    Grammar,
    Match,
    Rule,
    after,
    before,
    ends_in,
    next_word,
)

_FIGURE = r"\d[\d,]{0,20}(?:\.\d{1,4})?(?: ?(?:[kKmMB]|bn|[mb]illion))?"
_RESULTS = "income|profit|earnings|cash flow|variance|margin|equity|eps|ebitda"


def _is_stated(match: Match) -> bool:
    """No aside follows "the balance is"."""
    return ends_in(before(match), f"balance|total|net|{_RESULTS}", "(?: (?:is|was|were|of)(?: now)?|:) ")


def _bracketed(match: Match, english: Grammar) -> str | None:
    is_a_row = ends_in(before(match), rf"(?<!\w )(?:net|operating) (?:{_RESULTS})") and not next_word(after(match))
    is_money = match["outer"] or match["inner"] or "," in match["figure"] or "." in match["figure"]
    if not (match["outer"] or is_money and (is_a_row or _is_stated(match))):
        return None
    words = amounts.read(match["outer"] + match["inner"] + match["figure"], english)
    return words and english.minus + words


RULES = [
    Rule(rf"(?P<outer>[$€£]?)\((?P<inner>[$€£]?)(?P<figure>{_FIGURE})\)", _bracketed, r"\([$€£]?\d", READ_AMOUNT),
    Rule(r"[-−](?= [$€£]\d)", lambda match, _: "minus" if _is_stated(match) else None, "[-−] [$€£]"),
]
