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
)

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
        Rule(r"(?:(?<=UTC|GMT) ?|(?<=T\d\d:\d\d:\d\d))([-+−])([01]?\d)(?::?([0-5]\d))?(?!\d)", _offset, r"[-+−]\d"),
        Rule(r"(?<=\d:\d\d)Z\b|(?<=:\d\d\.\d{3})Z\b", lambda *_: "UTC", r"\dZ"),
        Rule(
            rf"{_ALONE}(?<!\d-(?<![-\d]\d\d-)(?<!\d{{4}}-))(\d{{4}}|\d\d?)([-./])(\d\d?)\2(\d{{4}}|"
            r"\d\d?)(?!\2?\d)(?:T(?=\d\d:))?",
            _date,
            r"\d[-./]\d\d?[-./]\d",
            READ_AMOUNT,
        ),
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
    return grammar.date(int(day), int(month), _year(year, grammar) if year else "", before)


def _year(digits: str, grammar: Grammar) -> str:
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
        numbers = [grammar.cardinal(int(first)), grammar.cardinal(int(second)), _year(last, grammar)]
        return f" {grammar.name(mark)} ".join(numbers)
    return as_day_first or as_month_first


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
    if match["suffix"] and match["suffix"].strip() != "h" or begins_with(right, HALF_OF_DAY, " ?"):
        return grammar.clock(int(match[1]), int(match[2]), None, right)
    if (
        grammar.mark == ","
        and ends_in(before(match), grammar.clock_cues)
        and not compiled(" ?[%€$£]| (?:[Ee]uro|km|kg)").match(right)
    ):
        return grammar.clock(int(match[1]), int(match[2]), None, right)
    return None
