"""What the rules ask of a language. This base answers neutrally, from CLDR's data alone."""

import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

from babel import Locale
from babel.numbers import get_currency_name, get_decimal_symbol
from babel.units import format_unit
from unicode_rbnf import FormatPurpose, RbnfEngine

Match = re.Match[str]

# These stand in for what an earlier rule has read. A dash between two amounts, times or dates is a range.
READ, READ_AMOUNT = "\x00", "\x01"
LETTER = "A-Za-zÀ-ÖØ-öø-ž\u0370-\u052f"  # of the scripts that put spaces around a number
START, END = rf"(?<![\d{LETTER}])", rf"(?![\d{LETTER}])"
CONTEXT = 48  # how far a rule looks to either side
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
# Languages that no published model speaks, but a fine-tune may. CLDR's rules for some others give wrong numbers here.
_FURTHER = {"af", "bg", "ca", "cs", "et", "hr", "hu", "id", "is", "ro", "sk", "sl", "sr", "uk", "vi"}
WRITE_ORDINALS_WITH_A_DOT = {"cs", "da", "de", "et", "fi", "hr", "hu", "is", "lv", "no", "pl", "sk", "sl", "sr", "tr"}
_READ_YEARS_IN_HUNDREDS = {"da", "de", "en", "nl", "no", "sv"}


class Rule(NamedTuple):
    pattern: str
    read: Callable[[Match, Any], str | None]  # given the grammar too; None leaves the match to later rules
    # A cheap test, so that most texts never compile or run the pattern. A \d outside brackets asks for a figure.
    needs: str = r"\d"
    leaves: str = READ


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)


def before(match: Match) -> str:
    return match.string[max(0, match.start() - CONTEXT) : match.start()]


def after(match: Match) -> str:
    return match.string[match.end() : match.end() + CONTEXT]


def ends_in(text: str, words: str, gap: str = " ") -> bool:
    """`words` is a pattern, matched in any letter case."""
    return bool(text and words and compiled(rf"(?i)(?<![{LETTER}])(?:{words}){gap}\Z").search(text))


def begins_with(text: str, words: str, gap: str = " ") -> bool:
    return bool(text and words and compiled(rf"(?i){gap}(?:{words})(?![{LETTER}])").match(text))


def next_word(text: str) -> str:
    return match[1] if (match := compiled(r" ([^\W\d_]+)").match(text)) else ""


def table(rows: str) -> dict[str, str]:
    """From "key value; key value"."""
    return dict(row.strip().split(" ", 1) for row in rows.split(";"))


def has_number_words(code: str) -> bool:
    return code in _NOTATION or code in _FURTHER


class Grammar:
    space = " "
    names: Mapping[str, str] = {}  # of symbols; one without a name stays as it is written
    range_word = ""
    ratio_word = ""
    and_word = ""  # between an amount of money and its cents
    per = "{} / {}"
    date_link = ""  # between a date's day, month and year
    noun_follows_the_whole = False  # as in "un metro y medio"
    currencies: Mapping[str, str] = {}  # "one|many|one cent|many cents", where people say less than CLDR does
    units: Mapping[str, str] = {}  # "one|many" by symbol, beside those of `amounts`
    scales: Mapping[str, str] = {}  # "one|many" by what is written after a number
    # Patterns of words that tell what the number beside them is.
    code_cues = "pin|otp|tan|id|iban|isbn"
    phone_cues = "tel|fax"
    cue_fillers = ""
    ratio_cues = ""
    labels = ""  # as in "chapter 1", where the number counts nothing
    divisions = ""  # which a Roman numeral may follow
    clock_suffix = ""
    clock_cues = ""
    duration_cues = ""
    date_cues = ""  # before "3/4"
    fraction_cues = ""  # before "5/6"
    of_cues = ""  # after a fraction
    per_units: Mapping[str, str] = {}  # which are units only after a slash
    pads_hours = True  # on a clock that shows seconds, so that "1:02:03" is more likely a duration

    def __init__(self, code: str) -> None:
        self.code = code
        self._engine = RbnfEngine.for_language(code)
        self._units: dict[tuple[str, str], str] = {}
        self._plain = self._engine.format_number(1).text_ruleset
        self.mark, self.point, self.percent = _NOTATION.get(code) or self._notation()
        self.minus = self.cardinal(-1).removesuffix(self.cardinal(1))
        self._digits = {str(digit): self.cardinal(digit) for digit in range(10)}

    @cached_property
    def locale(self) -> Locale:
        return Locale.parse(self.code)

    def first_idioms(self) -> list[Rule]:
        """The language's rules for what would otherwise be taken for a date or a code."""
        return []

    def idioms(self) -> list[Rule]:
        """The language's own rules. They run after dates and codes, and before amounts."""
        if self.code not in WRITE_ORDINALS_WITH_A_DOT:
            return []
        return [Rule(rf"{START}(?<!\d[.,])([1-9]\d{{0,2}})\.(?= \w)", _dotted_ordinal, r"\d\. ")]

    def gap(self, neighbour: str) -> str:
        return self.space if neighbour.isalnum() or neighbour in (READ, READ_AMOUNT) else ""

    def join(self, *words: str) -> str:
        return self.space.join(filter(None, words))

    def cardinal(self, number: int, form: str = "") -> str:
        return _format(self._engine, number, f"spellout-{form}" if form else self._plain)

    def ordinal(self, number: int) -> str:
        try:
            return self._engine.format_number(number, FormatPurpose.ORDINAL).text
        except ValueError:  # CLDR has no ordinals for this language
            return self.cardinal(number)

    def digits(self, digits: str) -> str:
        return self.space.join(map(self._digits.__getitem__, digits))

    def integer(self, digits: str) -> str:
        if len(digits) > MOST_DIGITS_OF_A_QUANTITY or digits[0] == "0":
            return self.digits(digits)
        return self.cardinal(int(digits))

    def decimals(self, digits: str) -> str:
        return self.digits(digits)

    def year(self, number: int) -> str:
        in_hundreds = self.code in _READ_YEARS_IN_HUNDREDS and 1100 <= number < 2100
        return self.cardinal(number, "numbering-year" if in_hundreds else "")

    def is_year(self, number: int, before: str, after: str) -> bool:
        return 1500 <= number < 2100

    def count(self, number: int, before: str, after: str) -> str:
        """The number in the form that the words around it ask for."""
        return self.cardinal(number)

    def measure(self, before: str, after: str) -> str:
        """The noun after a fraction, if the fraction is a part of it."""
        return ""

    def elided(self, words: str) -> str:
        """An amount's words as they run together."""
        return words

    def percentage(self, words: str, number: Decimal) -> str:
        return self.percent.format(words)

    def is_singular(self, before: str, after: str) -> bool:
        """Whether a unit here is singular whatever its number."""
        return False

    def is_counted(self, after: str) -> bool:
        """Whether the words after a number show it to be a quantity."""
        return False

    def is_pronoun(self, before: str, after: str) -> bool:
        """Whether the "I" between these is a word."""
        return False

    def regnal(self, number: int, name: str) -> str:
        return self.cardinal(number)

    def is_unit(self, symbol: str, match: Match) -> bool:
        return True

    def fraction(self, whole: int | None, top: int, bottom: int, noun: str) -> str | None:
        """With `noun`, if there is one. None reads the numbers as they are written."""
        return None

    def pair(self, digits: str) -> str:
        """Two digits that stand by themselves in a telephone number."""
        return self.digits(digits)

    def country_code(self, digits: str) -> str:
        return self.digits(digits)

    def of(self, noun: str) -> str:
        """The noun as it follows "million"."""
        return noun

    def date(self, day: int, month: int, year: str, before: str) -> str:
        """`year` is in words already."""
        return self.join(self.cardinal(day), self.month(month), year)

    def day_first(self, day: int, month: int, year: str, before: str) -> str:
        """A date that is written with its day first."""
        return self.date(day, month, year, before)

    def month(self, number: int) -> str:
        return self.locale.months["format"]["wide"][number]

    def clock(self, hour: int, minute: int, second: int | None, after: str) -> str:
        rest = [minute] if second is None else [minute, second]
        return self.join(self.cardinal(hour), *(self.integer(f"{part:02}") for part in rest))

    def timed(self, hour: int, minute: int, second: int) -> str:
        """A time that is also right as a duration."""
        words = []
        for number, unit in ((hour, "hour"), (minute, "minute"), (second, "second")):
            noun = self.unit(f"duration-{unit}", number).format("").strip()
            words.append(self.join(self.count(number, "", self.space + noun), noun))
        return self.join(*words)

    def name(self, symbol: str) -> str:
        return self.names.get(symbol, symbol)

    def unit(self, unit: str, number: Decimal | int) -> str:
        """CLDR's words for it, with {} for the number."""
        key = unit, self.locale.plural_form(number)
        if key not in self._units:
            words = format_unit(number, unit, "long", format="0", locale=self.locale)
            self._units[key] = self.space.join(re.sub(r"\d+", "{}", words, count=1).split())
        return self._units[key]

    def currency(self, code: str, number: Decimal | int) -> str:
        if forms := self.currencies.get(code):
            return self.inflect(forms, number)
        return get_currency_name({"$": "USD", "¥": "JPY"}.get(code, code), number, self.locale)

    def inflect(self, forms: str, number: Decimal | int) -> str:
        """One of "one|many"."""
        one, many, *_ = forms.split("|") * 2
        return one if self.locale.plural_form(number) == "one" else many

    def _notation(self) -> tuple[str, str, str]:
        words = self._engine.format_number("7.7").text.replace(self.cardinal(7), "").strip()
        return get_decimal_symbol(self.locale), words, self.unit("concentr-percent", 5)


def _dotted_ordinal(match: Match, grammar: Grammar) -> str | None:
    return grammar.ordinal(int(match[1])) if next_word(after(match)).islower() else None


@lru_cache(maxsize=4096)
def _format(engine: RbnfEngine, number: int, ruleset: str) -> str:
    return engine.format_number(number, ruleset_names=[ruleset]).text
