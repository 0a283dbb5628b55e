"""English street addresses, and the other numbers that name a place or a thing and are said in pairs."""

from vllm_omni_chatterbox.text.spoken.codes import in_groups
from vllm_omni_chatterbox.text.spoken.grammar import (
    CONTEXT,
    END,
    READ,
    START,
    Grammar,
    Match,
    Rule,
    after,
    before,
    begins_with,
    compiled,
    ends_in,
    table,
)

_STREETS = table(
    "St Street; Ave Avenue; Rd Road; Blvd Boulevard; Dr Drive; Ln Lane; Ct Court; Pl Place; Sq Square; Hwy Highway;"
    "Pkwy Parkway; Expy Expressway; Fwy Freeway; Cir Circle; Ter Terrace; Trl Trail; Jct Junction"
)
_COMPASS = table("N North; S South; E East; W West; NE Northeast; NW Northwest; SE Southeast; SW Southwest")
# Not ID, which is more often a person's than Idaho.
_STATES = table(
    "AL Alabama; AK Alaska; AZ Arizona; AR Arkansas; CA California; CO Colorado; CT Connecticut; DE Delaware;"
    "FL Florida; GA Georgia; HI Hawaii; IL Illinois; IN Indiana; IA Iowa; KS Kansas; KY Kentucky; LA Louisiana;"
    "ME Maine; MD Maryland; MA Massachusetts; MI Michigan; MN Minnesota; MS Mississippi; MO Missouri; MT Montana;"
    "NE Nebraska; NV Nevada; NH New Hampshire; NJ New Jersey; NM New Mexico; NY New York; NC North Carolina;"
    "ND North Dakota; OH Ohio; OK Oklahoma; OR Oregon; PA Pennsylvania; RI Rhode Island; SC South Carolina;"
    "SD South Dakota; TN Tennessee; TX Texas; UT Utah; VT Vermont; VA Virginia; WA Washington; WV West Virginia;"
    "WI Wisconsin; WY Wyoming"
)
_KIND = "|".join([*_STREETS, *_STREETS.values(), "Way"])
_POINT = "|".join(_COMPASS)
_NTH = r"\d{1,3}(?:st|nd|rd|th)"
_NAME = rf"(?:(?:[A-Z][A-Za-z'’]{{1,20}}|St\.|{_NTH}) ){{1,3}}"
_NO_WORDS = "ave|blvd|hwy|pkwy|rd|st|ln|street|avenue|AVE|BLVD|HWY|PKWY|RD|ST|LN"  # so these count in any case
_STREET = rf" {_NAME}(?P<kind>{_KIND}|{_NO_WORDS})\b"
_NO_SURNAME = (
    rf"{_POINT}|Apt|Suite|Ste|Unit|Floor|I|It|He|She|We|You|They|The|An?|This|That|There|Then|In|On|At|If|But|And|"
    "Please|Call|Come|Turn|Take|Our|My|Your"
)
_NAMED_IN_PAIRS = (
    r"room|rm\.?|suite|ste\.?|apartment|apt\.?|flight|route|highway|error|status|boeing|airbus|p\.?o\.? box"
)


def in_pairs(digits: str, english: Grammar) -> str:
    if len(digits) not in (3, 4) or digits[0] == "0" or digits.endswith("000"):
        return english.digits(digits) if len(digits) > 4 else english.integer(digits)
    hundreds, rest = divmod(int(digits), 100)
    return english.join(
        english.cardinal(hundreds), "oh" * (0 < rest < 10), english.cardinal(rest) if rest else "hundred"
    )


def _kind(written: str, right: str) -> str | None:
    """None where "St." or "Dr." may belong to the name after it."""
    kind = written.title()
    is_before_a_name = compiled(rf"\.? (?!(?:{_NO_SURNAME})\b(?!\. [A-Z]))[A-Z]").match(right)
    return None if kind in ("St", "Dr") and is_before_a_name else _STREETS.get(kind, kind)


def _house(match: Match, english: Grammar) -> str | None:
    left, right = before(match), match.string[match.end("kind") : match.end("kind") + CONTEXT]
    is_a_year = ends_in(left, "in|since|until|by") and english.is_year(int(match[1]), "in ", "")
    is_a_day = len(match[1]) <= 2 and ends_in(left, "|".join(map(english.month, range(1, 13))))
    is_a_count = match["kind"] not in _STREETS and english.is_counted(right)  # "150 Wall Street bankers"
    if is_a_year or is_a_day or is_a_count or not _kind(match["kind"], right):
        return None
    return english.join(in_pairs(match[1], english), match[2], _COMPASS.get(match["point"], ""))


def _street(match: Match, english: Grammar) -> str | None:
    left = before(match)
    is_numbered = compiled(rf"{READ} {_NAME}\Z").search(left) or match["kind"] != "Dr" and ends_in(left, _NTH)
    if not is_numbered or not (kind := _kind(match["kind"], after(match))):
        return None
    return english.join(kind, _COMPASS.get(match["point"], ""))


def _state(match: Match, english: Grammar) -> str | None:
    if english.is_counted(after(match)) or not compiled(r"[A-Z][a-z]+, \Z").search(before(match)):
        return None
    return f"{_STATES.get(match[1], match[1])}{match[2]} {in_groups(match[3], english)}"


def _named(match: Match, english: Grammar) -> str | None:
    left, right = before(match), after(match)
    if not ends_in(left, _NAMED_IN_PAIRS, r"(?: number| no\.)?:? #?(?:(?-i:[A-Z]{1,2}) ?)?"):
        return None
    is_a_name = compiled(r"\b[A-Z][a-z]+\.? #?\Z").search(left)
    if not is_a_name and english.is_counted(right) or begins_with(right, "km|mi|m|ms|ft|sq|square"):
        return None
    return in_pairs(match[0], english)


RULES = [
    Rule(
        rf"{START}(?<!\d[-.,:/])(?<![$€£])(\d{{1,5}})([A-Z]?)(?: (?P<point>{_POINT})\.?)?(?={_STREET})",
        _house,
        r"\d[A-Z]? [A-Z\d]",
    ),
    Rule(
        rf"(?<![\w.'’])({_POINT})\.?(?= {_NTH} (?:{_KIND}|{_NO_WORDS})\b)",
        lambda point, _: _COMPASS[point[1]],
        r"[NSEW]\.? \d",
    ),
    Rule(
        rf"\b(?P<kind>{'|'.join(_STREETS)}|{_NO_WORDS})\b(?:\.? (?P<point>[NS][EW])\b)?(?:\.(?=,| [a-z#]))?",
        _street,
        rf"(?:{READ}|\d[snrt][tdh]) [A-Za-z\d]",
    ),
    Rule(
        rf"(?<=[a-z], )({'|'.join(_STATES)}|DC)(,?) (\d{{5}}(?:-\d{{4}})?)(?![.,]\d){END}",
        _state,
        r"[A-Z],? \d{5}",
    ),
    Rule(r"(?<![\d.,:-])\d{3,4}(?![-–.,:/]?\d| ?[%°€$]|[a-z])", _named, r"\d{3}"),
]
