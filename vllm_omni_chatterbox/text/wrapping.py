"""Joins the lines of a hard-wrapped paragraph."""

import regex

_UNSPACED_LETTER = r"[\p{Han}\p{Hiragana}\p{Katakana}，。、！？]"
_WRAP_IN_UNSPACED_TEXT = regex.compile(rf"(?<={_UNSPACED_LETTER})\n(?={_UNSPACED_LETTER})")
_BROKEN_WORD = regex.compile(r"(?<=(?P<head>[\p{L}\d‐-]{1,30}))[-‐] *\n *(?=(?P<tail>[\p{L}\d]{1,30}-?))")
# With no dictionary at hand, a hyphen is the word's own only beside a word that often makes compounds.
_FIRST_PARTS = regex.compile(
    "well|ill|self|half|all|non|cross|high|low|long|short|full|old|good|best|first|"
    "second|third|one|two|three|four|five|"
    "twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety|middle|real|open|world|great|so|peut|vingt|quatre|dix"
)
_ENDINGS = regex.compile(
    r"ly|ness|e[rd]|ers|est|ing|ings?|ish|less|y|ies|teen(?:th)?|tieth|ow\w*|[eu]\w+|sense|self|way|times|wide"
)
_LAST_PARTS = regex.compile(
    "known|based|free|made|term|time|old|year|level|scale|friendly|looking|called|related|specific|driven|owned|"
    "class|quality|eyed|haired|minded|hearted|être|même|vous|nous|moi"
)
_SYLLABLES = regex.compile(r"so|all|non|ill")  # which also begin many plain words
_AFTER_SYLLABLES = regex.compile(
    r"called|known|in|out|round|time|day|night|stop|profit|zero|\w{4,}(?:ed|ent|al|ive|ful|ar)"
)
_CONJUNCTIONS = {"and", "or", "to", "und", "oder", "bzw", "og", "och", "eller"}  # "pre- and post-war"


def unwrapped(paragraph: str) -> str:
    if "\n" in paragraph:
        paragraph = _BROKEN_WORD.sub(_mend, _WRAP_IN_UNSPACED_TEXT.sub("", paragraph))
    return " ".join(paragraph.split())


def _mend(wrap: regex.Match[str]) -> str:
    head, tail = wrap["head"], wrap["tail"]
    if head[-1] == "-" or (tail in _CONJUNCTIONS and "-" not in head and tail != "to"):
        return "- "
    in_one_case = tail.islower() or (head.isupper() and tail.isupper() and len(head) > 1)
    if not (head.isalpha() and tail.isalpha() and in_one_case) or len(head) == 1:
        return "-"
    head, tail = head.lower(), tail.lower()
    if _SYLLABLES.fullmatch(head):
        return "-" if _AFTER_SYLLABLES.fullmatch(tail) and (head != "so" or tail == "called") else ""
    is_first_part = _FIRST_PARTS.fullmatch(head) and (not _ENDINGS.fullmatch(tail) or tail in ("eight", "end", "ended"))
    is_last_part = _LAST_PARTS.fullmatch(tail) and head not in ("un", "re", "some", "mean", "life", "bed", "pas", "sub")
    return "-" if is_first_part or is_last_part else ""
