"""Dates in figures, times of day, and the ratios that look like them."""

from vllm_omni_chatterbox.text.spoken.grammar import (
    END,
    LETTER,
    READ_AMOUNT,
    START,
    Grammar,
    Match,
    Rule,
    after,
    before,
    begins_with,
    compiled,
    ends_in,
    next_word,
)
from vllm_omni_chatterbox.text.spoken.units import UNITS

HALF_OF_DAY = rf"[apAP]\.?[mM](?![{LETTER}])"
_ALONE, _NO_MORE = rf"{START}(?<!\d[./:])", r"(?![./:]?\d)"
_PUT_THE_MONTH_ANYWHERE = {"en", "ja", "ko", "zh"}  # elsewhere 03/04 is the third of April
_VERSION = "version|versión|versione|versão|release|build"
_SCRIPTURE = (
    "genesis|exodus|leviticus|deuteronomy|psalms?|proverbs|isaiah|jeremiah|matthew|mark|luke|john|acts|romans|"
    "corinthians|galatians|ephesians|philippians|hebrews|revelation|surah?|qur'?an|verse"
)


def rules(grammar: Grammar) -> list[Rule]:
    suffix = rf"(?P<suffix> ?(?:{grammar.clock_suffix or '(?!)'}){END})?"
    return [
        Rule(
            r"(?:(?<=UTC|GMT|utc|gmt) ?|(?<=T\d\d:\d\d:\d\d))([-+−])([01]?\d)(?::?([0-5]\d))?(?!\d)",
            _offset,
            r"[-+−]\d",
        ),
        Rule(r"(?<=\d:\d\d)Z\b|(?<=:\d\d\.\d{3})Z\b", lambda *_: "UTC", r"\dZ"),
        Rule(
            rf"{_ALONE}(?<!\d-(?<![-\d]\d\d-)(?<!\d{{4}}-))(\d{{4}}|\d\d?)([-./])(\d\d?)\2(\d{{4}}|"
            r"\d\d?)(?!\2?\d)(?:T(?=\d\d:))?",
            _date,
            r"\d[-./]\d\d?[-./]\d",
            READ_AMOUNT,
        ),
        Rule(rf"{_ALONE}(?<!-)(20\d\d)-(0[1-9]|1[0-2])(?![-.,/:]?\w)", _month_of_a_year, r"\d-[01]\d", READ_AMOUNT),
        Rule(
            rf"(?<!\d)(?<!\d[.:])(\d{{1,4}}(?:\.\d\d?)?):(\d{{1,6}}(?:[.,]\d{{3}})?)(?::(\d{{1,3}})"
            rf"(?P<rest>[.,]\d{{1,6}})?)?{_NO_MORE}{suffix}",
            _colons,
            r"\d:\d",
            READ_AMOUNT,
        ),
        Rule(rf"{_ALONE}([01]?\d|2[0-4])\.([0-5]\d){_NO_MORE}{suffix}", _dotted_time, r"\d\.\d\d", READ_AMOUNT),
    ]


def checked(day: str, month: str, year: str | None, before: str, grammar: Grammar) -> str | None:
    if max(map(len, (day, month, year or ""))) > 4 or not (1 <= int(day) <= 31 and 1 <= int(month) <= 12):
        return None
    return grammar.date(int(day), int(month), year_words(year, grammar) if year else "", before)


def _slashed(match: Match, grammar: Grammar) -> str | None:
    """Neutral for "5/6" unless the words around it show a fraction, and for "3/4" if they show a day."""
    left, right = before(match), after(match)
    pairs = [(int(top), int(bottom)) for top, bottom in compiled(r"(\d+)/(\d+)").findall(match[0])]
    if not grammar.date_cues or not all(0 < min(pair) <= 12 and max(pair) <= 31 for pair in pairs):
        return None
    noun = next_word(right)
    is_measured = begins_with(right, grammar.of_cues, "[ -]") or noun in UNITS or noun in grammar.units
    if is_measured or compiled(r"(?:[+=×*÷<>]|\d -) ?\Z").search(left) or compiled(r' ?[+=×*÷<>"”″]').match(right):
        return None
    is_common = all(top < bottom and (bottom <= 4 or bottom in (8, 16) and top % 2) for top, bottom in pairs)
    is_likely = is_common or grammar.measure(left, right) or not any(map(str.isalpha, left + right))
    if ends_in(left, grammar.fraction_cues) or is_likely and not ends_in(left, grammar.date_cues):
        return None
    return f" {grammar.range_word} ".join(f" {grammar.name('/')} ".join(map(grammar.cardinal, pair)) for pair in pairs)


SLASHED = Rule(
    rf"{_ALONE}(?<!\d[ -])\d\d?/\d\d?(?:(?: ?[-–] ?| to )\d\d?/\d\d?)?(?![.,/]?\d){END}",
    _slashed,
    r"\d/\d",
    READ_AMOUNT,
)


def year_words(digits: str, grammar: Grammar) -> str:
    return grammar.digits(digits) if digits[0] == "0" else grammar.year(int(digits))


def _date(match: Match, grammar: Grammar) -> str | None:
    first, mark, second, last = match.groups()
    left = before(match)
    if ends_in(left, _VERSION) or compiled(r"-\d{1,3}(?![\d./:-])").match(after(match)):
        return None
    if len(first) == 4:
        return checked(last, second, first, left, grammar)
    padded = len(first) == len(second) == 2
    if len(last) != 4 and not (len(last) == 2 and (mark == "/" or padded and grammar.code != "en" and mark == ".")):
        return None
    as_day_first = checked(first, second, last, left, grammar)
    as_month_first = checked(second, first, last, left, grammar)
    if grammar.code in _PUT_THE_MONTH_ANYWHERE and as_day_first and as_month_first and as_day_first != as_month_first:
        numbers = [grammar.cardinal(int(first)), grammar.cardinal(int(second)), year_words(last, grammar)]
        return f" {grammar.name(mark)} ".join(numbers)
    if as_day_first and not as_month_first:
        return grammar.day_first(int(first), int(second), year_words(last, grammar), left)
    return as_day_first or as_month_first


def _month_of_a_year(match: Match, grammar: Grammar) -> str | None:
    """Not "2003-04", which may be a season or a span of years."""
    is_later = int(match[2]) > int(match[1]) % 100
    if is_later or grammar.code in _PUT_THE_MONTH_ANYWHERE or not grammar.names:
        return None
    return grammar.join(grammar.month(int(match[2])), grammar.date_link.strip(), grammar.year(int(match[1])))


def _offset(match: Match, grammar: Grammar) -> str:
    sign = grammar.name("+") if match[1] == "+" else grammar.minus.strip()
    numbers = [int(match[2]), *filter(None, [int(match[3] or 0)])]
    return grammar.join("UTC" * before(match)[-1].isdecimal(), sign, *map(grammar.cardinal, numbers))


def _colons(match: Match, grammar: Grammar) -> str:
    left, right = before(match), after(match)
    parts = [part for part in match.group(1, 2, 3) if part]
    is_said_to_be_time = match["suffix"] or begins_with(right, HALF_OF_DAY, " ?") or ends_in(left, grammar.clock_cues)
    is_ratio = not is_said_to_be_time and (
        ends_in(left, grammar.ratio_cues, r":?(?: \w+){0,2} ?") or begins_with(right, grammar.ratio_cues, " ?")
    )
    sixties = parts[0].isdecimal() and all(len(part) == 2 and int(part) < 60 for part in parts[1:])
    numbers = [_plain(part, grammar) for part in parts]
    if rest := match["rest"]:
        numbers[-1] = grammar.join(numbers[-1], grammar.point, grammar.digits(rest[1:]))
    elif sixties and not is_ratio:
        hour, minute, *second = map(int, parts)
        is_duration = (
            len(parts[0]) == 1 and grammar.pads_hours or not 0 < hour <= 24 or ends_in(left, grammar.duration_cues)
        )
        if second and is_duration and not is_said_to_be_time and sum(map(int, parts)) != 100:
            return grammar.timed(hour, minute, *second)
        if hour <= 24:
            return grammar.clock(hour, minute, second[0] if second else None, right)
    may_be_a_duration = sixties and sum(map(int, parts)) != 100
    if grammar.ratio_word and (is_ratio or not may_be_a_duration and not ends_in(left, _SCRIPTURE)):
        return grammar.join(f"{grammar.space}{grammar.ratio_word}{grammar.space}".join(numbers), match["suffix"])
    return " ".join(numbers) + (match["suffix"] or "")


def _plain(number: str, grammar: Grammar) -> str:
    whole, *decimals = compiled(r"[.,](?=\d{3})").sub("", number).split(".")
    return grammar.join(grammar.integer(whole), *(grammar.join(grammar.point, grammar.digits(d)) for d in decimals))


def _dotted_time(match: Match, grammar: Grammar) -> str | None:
    right = after(match)
    if (
        match["suffix"]
        and (match["suffix"].strip() != "h" or grammar.code == "de")
        or begins_with(right, HALF_OF_DAY, " ?")
    ):
        return grammar.clock(int(match[1]), int(match[2]), None, right)
    if (
        grammar.mark == ","
        and ends_in(before(match), grammar.clock_cues)
        and not compiled(" ?[%€$£]| (?:[Ee]uro|km|kg)").match(right)
    ):
        return grammar.clock(int(match[1]), int(match[2]), None, right)
    return None
