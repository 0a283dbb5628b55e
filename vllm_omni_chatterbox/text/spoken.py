"""Writes out what a reader would say for numbers, web addresses and symbols."""

from functools import cache

import regex
from unicode_rbnf import FormatPurpose, RbnfEngine

MOST_DIGITS_OF_A_QUANTITY = 15
# For each language: the decimal mark, its name, and the word for per cent with {} for the number.
_NOTATION = {
    "ar": (".", "فاصل", "{} بالمئة"),
    "da": (",", "komma", "{} procent"),
    "de": (",", "Komma", "{} Prozent"),
    "el": (",", "κόμμα", "{} τοις εκατό"),
    "en": (".", "point", "{} percent"),
    "es": (",", "coma", "{} por ciento"),
    "fi": (",", "pilkku", "{} prosenttia"),
    "fr": (",", "virgule", "{} pour cent"),
    "he": (".", "נקודה", "{} אחוז"),
    "hi": (".", "दशमलव", "{} प्रतिशत"),
    "it": (",", "virgola", "{} per cento"),
    "ja": (".", "点", "{}パーセント"),
    "ko": (".", "점", "{} 퍼센트"),
    "ms": (".", "perpuluhan", "{} peratus"),
    "nl": (",", "komma", "{} procent"),
    "no": (",", "komma", "{} prosent"),
    "pl": (",", "przecinek", "{} procent"),
    "pt": (",", "vírgula", "{} por cento"),
    "ru": (",", "запятая", "{} процентов"),
    "sv": (",", "komma", "{} procent"),
    "sw": (".", "nukta", "asilimia {}"),
    "tr": (",", "virgül", "yüzde {}"),
    "zh": (".", "点", "百分之{}"),
}
_UNSPACED = {"ja", "zh"}
_READ_YEARS_IN_HUNDREDS = {"da", "de", "en", "nl", "no", "sv"}
_CURRENCIES = {
    "$": ("dollar", "dollars", "cent", "cents"),
    "€": ("euro", "euros", "cent", "cents"),
    "£": ("pound", "pounds", "penny", "pence"),
}
_SCALES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion"}

_URL = regex.compile(r"(?:https?://(?:www\.)?|\bwww\.)([\w-]+(?:\.[\w-]+)*)(?:[/:?#][!-~]*[\w/=])?/?", regex.ASCII)
_SILENT = regex.compile(r"[\p{Extended_Pictographic}\p{Emoji_Modifier}\p{Regional_Indicator}\u20e3`]|\*{2,}|~~")
_MONEY = regex.compile(
    r"([$€£]) ?(\d+(?:,\d{3})*)(?:\.(\d+))?(?:( (?:thousand|[mb]illion|trillion)|k|m|bn?)\b)?", regex.IGNORECASE
)
_CLOCK = regex.compile(r"\b([01]?\d|2[0-3]):([0-5]\d)(?![\d:])(?=( ?[apAP]\.?[mM]\b)?)")
_ORDINAL = regex.compile(r"\b(\d{1,9})(?:st|nd|rd|th)\b")
_DECADE = regex.compile(r"\b(\d\d)?(\d0)'?s\b")
_PHONE = regex.compile(r"\b(?:\d{3}-){1,2}\d{4}\b(?<!\b\d{3}-\d\d00)")


def spell_out(text: str, language: str) -> str:
    dot = " dot " if language == "en" else " "
    text = _SILENT.sub(" ", _URL.sub(lambda url: url[1].replace(".", dot), text))
    if language == "en":
        text = _english_idioms(text)
    text = _number_pattern(language).sub(lambda number: _number(number, language), text)
    return " ".join(text.split())


def _english_idioms(text: str) -> str:
    text = _MONEY.sub(_money, text).replace(" & ", " and ")
    text = _CLOCK.sub(_clock, text)
    text = _PHONE.sub(lambda phone: ", ".join(_digits(group, "en") for group in phone[0].split("-")), text)
    text = _ORDINAL.sub(lambda ordinal: _words(int(ordinal[1]), "en", FormatPurpose.ORDINAL), text)
    return _DECADE.sub(_decade, text)


def _money(match: regex.Match[str]) -> str:
    symbol, whole, fraction, scale = match.groups()
    unit, units, cent, cents = _CURRENCIES[symbol]
    amount = _quantity(whole.replace(",", ""), "en")
    if scale or (fraction and len(fraction) != 2):
        decimals = f" point {_digits(fraction, 'en')}" if fraction else ""
        scale = (scale or "").strip().lower()
        return f"{amount}{decimals} {_SCALES.get(scale, scale)} {units}"
    parts = [f"{amount} {unit if whole == '1' else units}"]
    if change := int(fraction or 0):
        parts = [*(parts if whole != "0" else []), f"{_words(change, 'en')} {cent if change == 1 else cents}"]
    return " and ".join(parts)


def _clock(match: regex.Match[str]) -> str:
    hour, minute, half_of_day = _words(int(match[1]), "en"), int(match[2]), match[3]
    if minute == 0:
        return f"{hour} " if half_of_day else f"{hour} o'clock"
    return f"{hour} {'oh ' if minute < 10 else ''}{_words(minute, 'en')}{' ' if half_of_day else ''}"


def _decade(match: regex.Match[str]) -> str:
    words = _words(int((match[1] or "") + match[2]), "en", FormatPurpose.YEAR)
    return regex.sub("y$", "ie", words) + "s"


@cache
def _number_pattern(language: str) -> regex.Pattern[str]:
    group = "," if _NOTATION[language][0] == "." else "[. ]"
    lakhs = r"\d{1,2}(?:,\d\d)+,\d{3}(?!\d)|" if language in ("en", "hi") else ""
    return regex.compile(
        r"(?P<minus>(?<![^\s(])[-−])?"
        rf"(?P<whole>{lakhs}[1-9]\d{{0,2}}(?:{group}\d{{3}})+(?!\d)|\d+)"
        rf"(?:[.{_NOTATION[language][0]}](?P<fraction>\d+))*(?P<percent> ?[%％])?"
    )


def _number(match: regex.Match[str], language: str) -> str:
    _, point, percent = _NOTATION[language]
    space = "" if language in _UNSPACED else " "
    before, after = match.string[match.start() - 1 : match.start()], match.string[match.end() : match.end() + 1]
    reads_years = language in _READ_YEARS_IN_HUNDREDS or (language == "zh" and after == "年")
    if reads_years and regex.fullmatch(r"1[1-9]\d\d|20\d\d", match[0]):
        words = _words(int(match[0]), language, FormatPurpose.YEAR)
    else:
        words = _quantity(regex.sub(r"\D", "", match["whole"]), language)
    if match["minus"]:
        words = _words(-1, language).removesuffix(_words(1, language)) + words
    for fraction in match.captures("fraction"):
        words = space.join([words, point, _digits(fraction, language)])
    if match["percent"]:
        words = percent.format(words)
    if language == "ko":  # its counters join the number
        return words
    return (space if before.isalpha() else "") + words + (space if after.isalpha() else "")


def _quantity(digits: str, language: str) -> str:
    if len(digits) > MOST_DIGITS_OF_A_QUANTITY or int(digits[0]) == 0:
        return _digits(digits, language)
    return _words(int(digits), language)


def _digits(digits: str, language: str) -> str:
    return ("" if language in _UNSPACED else " ").join(_words(int(digit), language) for digit in digits)


def _words(number: int, language: str, purpose: FormatPurpose = FormatPurpose.CARDINAL) -> str:
    return _rules(language).format_number(number, purpose).text


@cache
def _rules(language: str) -> RbnfEngine:
    return RbnfEngine.for_language(language)
