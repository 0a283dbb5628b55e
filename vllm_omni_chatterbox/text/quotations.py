"""Finds speech between quotation marks. A mark is judged by its place, so apostrophes and inches open nothing."""

from collections.abc import Iterator, Sequence

import regex

LONGEST_SPEECH = 12  # in paragraphs that do not repeat its opening mark
LONGEST_PHRASE = 6  # in words, of a title or a term that is quoted inside the narrator's sentence

Span = tuple[int, int]

_SINGLE = "'‘’‚"
_CLOSERS = {
    **dict.fromkeys('"“”＂', '"”＂'),
    **dict.fromkeys("'‘’", "'’"),
    "„": '“”"',
    "‚": "‘’'",
    "«": "»",
    "»": "«",
    "‹": "›",
    "›": "‹",
    "「": "」",
    "『": "』",
}
# In these, » opens only a speech that it also closes: Finnish »Hei», and a Spanish speech's second paragraph.
_CLOSE_WITH_A_RIGHT_GUILLEMET = {"ca", "el", "es", "fi", "fr", "it", "no", "pt", "ru", "sv", "uk"}
_OPEN_WITH_AN_APOSTROPHE = {"fi", "sv"}

_MARK = regex.compile("[\"“”＂'‘’„‚«»‹›「」『』]")
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\u3000-\u303f\uff00-\uff65"
_OPENS = regex.compile(
    rf"[„‚「『]|(?<![^\s\p{{Ps}}\p{{Pd}}*_:>\0])(?:.(?![\s,;:!?)]|\Z)|[«‹])|(?<=[{_UNSPACED}])[“‘\"＂]|\A\s*»"
)
_ONLY_OPENS = regex.compile(r"(?<![^\s(]).[*_¿¡]{0,4}\w")
_ELISION = regex.compile(r"(?i).(?:t(?:is|was|were|will|would|ain|il)|em|cause|bout|ere|im|[enstk]|\d\ds?)\b")
_MAY_CLOSE = regex.compile(r"(?<=\S).(?![\p{Latin}\p{Cyrillic}\p{Greek}\d])")
_AFTER_A_STOP = regex.compile(r"(?<=[\p{Term}…\p{Pd}][*_\"”]{0,3})")
_BEGINS_ANOTHER = regex.compile(r"(?<=\p{Term}\s+)")
_SAID = (
    "said|says?|saying|asked|asks|cried|called out|shouted|whispered|answered|replied|added|muttered|screamed|yelled"
    "|sagte|fragte|rief|dit|demanda|cria|dijo|preguntó|gritó|disse|chiese|perguntou|zei|vroeg|sa|сказала?"
)
# "the dogs’ dinner" and "goin’ home", but not "‘Yes’ she said"
_PART_OF_A_WORD = regex.compile(rf"(?<=s|in|\b(?:o|an|th|ol)).\s+(?!(?:\w+ )?(?:{_SAID})\b)\w")
_IN_A_SENTENCE = regex.compile(rf"(?<=\w\s*\(?[*_]{{0,3}})(?<!(?:\b(?:{_SAID})|[说說道问問喊答叫])\s*)")
_REPORTED = regex.compile(r"と[言いお答聞尋叫呼]|って|\s?(?:라고|하고)")  # "he said" follows in Japanese and Korean
_TRAILING = regex.compile(r"[*_]{0,3}[\p{Term}…]{0,3}")


def quoted_speech(paragraphs: Sequence[str], language: str) -> Iterator[list[Span]]:
    """For each paragraph, where its speeches begin and end, with their marks. Markup is given as NUL characters."""
    closers = _CLOSERS | ({"»": "»"} if language in _CLOSE_WITH_A_RIGHT_GUILLEMET else {})
    running: list[int] = []  # in each of the next paragraphs, the end of a speech that began before it
    for index, paragraph in enumerate(paragraphs):
        position, unclosed = running.pop(0) if running else 0, set()
        speeches = [(_first_word(paragraph), position)] if position else []
        while mark := _MARK.search(paragraph, position):
            opener, (start, position) = mark[0], mark.span()
            if opener in unclosed or opener not in closers or not _opens(paragraph, start, language):
                continue
            is_inside = bool(_IN_A_SENTENCE.match(paragraph, start))
            if opener == "'" and is_inside and not paragraph[position : position + 1].isupper():
                continue
            end = _end(paragraph, position, opener, closers[opener], takes_any=is_inside)
            if end is None:
                following = paragraphs[index + 1 : index + LONGEST_SPEECH]
                later = [] if is_inside else _later_ends(following, opener, closers[opener])
                goes_on = later or following and _begins_with(following[0], opener)
                if is_inside or opener in _SINGLE and not goes_on:
                    unclosed.add(opener)
                    continue
                end, running = len(paragraph), later
            position = _with_stops(paragraph, end)
            if not (is_inside and _is_a_phrase(paragraph[start + 1 : end - 1]) and not _REPORTED.match(paragraph, end)):
                speeches.append((start, position))
        yield speeches


def _opens(paragraph: str, at: int, language: str) -> bool:
    if paragraph[at] == "’" and language not in _OPEN_WITH_AN_APOSTROPHE:
        return False
    return bool(_OPENS.match(paragraph, at)) and not (paragraph[at] in _SINGLE and _ELISION.match(paragraph, at))


def _end(paragraph: str, start: int, opener: str, closers: str, *, takes_any: bool = False) -> int | None:
    """Just after the mark that closes `opener`, if this paragraph has it."""
    if opener in _SINGLE:
        return _end_of_single(paragraph, start, opener, closers, takes_any)
    depth = 1
    for mark in _MARK.finditer(paragraph, start):
        if mark[0] in closers and not _ONLY_OPENS.match(paragraph, mark.start()):
            if not (depth := depth - 1):
                return mark.end()
        elif mark[0] == opener:
            depth += 1
    return None


def _end_of_single(paragraph: str, start: int, opener: str, closers: str, takes_any: bool) -> int | None:
    """A mark after a stop surely closes. One after a letter does if no such mark comes before the next speech."""
    doubtful = None
    for mark in _MARK.finditer(paragraph, start):
        at = mark.start()
        if mark[0] in closers and _MAY_CLOSE.match(paragraph, at):
            if takes_any or _AFTER_A_STOP.match(paragraph, at):
                return mark.end()
            doubtful = doubtful if _PART_OF_A_WORD.match(paragraph, at) else mark.end()
        elif mark[0] == opener and _BEGINS_ANOTHER.match(paragraph, at) and not _ELISION.match(paragraph, at):
            break
    return doubtful


def _later_ends(following: Sequence[str], opener: str, closers: str) -> list[int]:
    """Of a speech that goes on without a new opening mark. Empty if none closes it: then it ends with its paragraph."""
    for count, paragraph in enumerate(following):
        if _begins_with(paragraph, opener + "»"):
            break
        end = _end(paragraph, 0, opener, closers)
        if end and (opener not in _SINGLE or _AFTER_A_STOP.match(paragraph, end - 1)):
            return [*map(len, following[:count]), _with_stops(paragraph, end)]
    return []


def _is_a_phrase(words: str) -> bool:
    words = words.strip(" *_")
    is_a_sentence = _AFTER_A_STOP.match(words, len(words)) and not words[:1].islower()
    return not is_a_sentence and len(words.split()) <= LONGEST_PHRASE


def _begins_with(paragraph: str, marks: str) -> bool:
    return paragraph.startswith(tuple(marks), _first_word(paragraph))


def _first_word(paragraph: str) -> int:
    return len(paragraph) - len(paragraph.lstrip(" \t\n\u3000>\0"))


def _with_stops(paragraph: str, end: int) -> int:
    """German and British commas stand outside the marks."""
    stops = _TRAILING.match(paragraph, end)
    return stops.end() if stops else end
