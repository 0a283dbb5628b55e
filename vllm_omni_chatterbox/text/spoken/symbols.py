"""Addresses, Roman numerals, and the signs that stand between numbers."""

import re
import unicodedata

from vllm_omni_chatterbox.text.spoken.grammar import (
    END,
    LETTER,
    READ,
    READ_AMOUNT,
    START,
    Grammar,
    Match,
    Rule,
    after,
    before,
    compiled,
    ends_in,
)

LONGEST_PATH = 40  # nobody wants to hear a longer one
MONARCHS = (
    "Henry|Edward|George|William|Charles|James|Richard|Elizabeth|Mary|Louis|Philip|Peter|Catherine|Alexander|Nicholas|"
    "Ivan|Frederick|Wilhelm|Napoleon|Napoléon|Paul|John|Pius|Leo|Benedict|Gregory|Clement|Innocent|Urban|Francis|"
    "Ramesses|Ramses|Constantine|Ferdinand|Christian|Gustav|Otto|Ludwig|Friedrich|Heinrich|Karl|Benedikt|Elisabeth|"
    "Henri|François|Philippe|Benoît|Felipe|Carlos|Alfonso|Fernando|Isabel|Enrique|Pablo|Juan|Luis|Pedro|João|Luís|"
    "Luigi|Carlo|Paolo|Emanuele|Enrico|Federico|Benedetto|Giovanni|Elisabetta"
)
_ROMAN = dict(zip("IVXLCDM", (1, 5, 10, 50, 100, 500, 1000), strict=True))
_HOST = r"[A-Za-z\d-]{1,63}(?:\.[A-Za-z\d-]{1,63}){0,8}"
_DOMAINS = "com|org|net|edu|gov|io|ai|dev|app|info|co|uk|de|fr|es|it|pt|br|cn|jp|ru|eu|ca|au|ch|nl|tv"
_DOMAINS += "|biz|xyz|tech|cloud|mx|kr|pl|se|nz|ly|gg|COM|ORG|NET|EDU|GOV"
_FILES = "txt|pdf|docx?|xlsx?|pptx?|csv|json|ya?ml|toml|xml|html?|css|js|py|md|zip|exe|png|jpe?g|gif|wav"
_OCTET = r"(?:25[0-5]|2[0-4]\d|1?\d?\d)"
_HEX = "[0-9A-Fa-f]"
_NUMBER = f"[{READ}{READ_AMOUNT}]"


def roman_value(numeral: str) -> int | None:
    if not numeral or not compiled("M{0,3}(CM|CD|D?C{0,3})(XC|XL|L?X{0,3})(IX|IV|V?I{0,3})").fullmatch(numeral):
        return None
    values = [_ROMAN[letter] for letter in numeral]
    return sum(-value if value < later else value for value, later in zip(values, [*values[1:], 0], strict=True))


def _address(written: str, grammar: Grammar) -> str:
    parts = re.findall(r"\d+|[^\W\d_]+|.", written)
    return " ".join(grammar.digits(part) if part.isdecimal() else _in_an_address(part, grammar) for part in parts)


def _in_an_address(part: str, grammar: Grammar) -> str:
    return "ampersand" if (part, grammar.code) == ("&", "en") else grammar.name(part)


def _whole_address(match: Match, grammar: Grammar) -> str:
    return _address(match[0].removeprefix("file://"), grammar)


def _url(match: Match, grammar: Grammar) -> str:
    path = (match["path"] or "").rstrip("/")
    is_plain = len(path) <= LONGEST_PATH and compiled(r"[\w/.:-]*").fullmatch(path)
    web = "www." if match[0].startswith("www.") else ""  # people say it where it is all that marks an address
    return _address(web + (match["host"] or match["bare"]) + (path if is_plain else ""), grammar)


ADDRESSES = [
    Rule(
        rf"(?a)(?<![\w.+&%-])[\w.+&%-]{{1,64}}@{_HOST}\.[A-Za-z]{{2,}}(?:[/:][\w/.-]{{0,{LONGEST_PATH}}}\w)?",
        _whole_address,
        "@",
    ),
    Rule(
        rf"(?a)(?<![\w.-])(?:(?:https?://(?:www\.)?|www\.)(?P<host>{_HOST})|(?P<bare>{_HOST}\.(?:{_DOMAINS})"
        r")(?![\w-]|\.\w))"
        r"(?P<path>[/:?#](?:[!-~]{0,2000}[\w/=])|/)?",
        _url,
        r"[.:](?:[A-Za-z]{2}|//|(?<=www\.))",
    ),
    Rule(
        rf"(?a)(?<![\w.])(?:localhost|{_OCTET}(?:\.{_OCTET}){{3}}):\d{{2,5}}\b(?:/[\w-]{{1,40}}){{0,8}}",
        _whole_address,
        r"[t\d]:\d\d",
    ),
    Rule(  # of a network card, and IPv6
        rf"(?<![\w:])(?=[A-Fa-f:]{{0,20}}\d)(?:{_HEX}{{1,4}}(?::{_HEX}{{1,4}}){{5,7}}"
        rf"|(?:{_HEX}{{4}}(?::{_HEX}{{1,4}}){{0,5}})?::{_HEX}{{1,4}}(?::{_HEX}{{1,4}}){{0,5}})(?![\w:])",
        _whole_address,
        r":\w{0,4}:",
    ),
    Rule(
        r"(?a)(?:(?<![^\s(\"'])(?:file://)?(?:/[\w.-]{0,40}\w){2,12}|\b[A-Z]:(?:\\[\w.-]{0,40}\w){1,12})",
        _whole_address,
        r"[/\\][\w.]",
    ),
    Rule(r"(?a)(?<![\w@])@[A-Za-z]\w{0,30}[_.\d]\w{0,30}(?<!\.)", _whole_address, "@"),
]


def rules(grammar: Grammar) -> list[Rule]:
    roman = Rule(rf"(?<= )[IVXLC]{{1,9}}{END}(?![-&]|['’](?!s\b)|\.[{LETTER}])", _roman, rf" [IVXLC]+{END}")
    # Left as it is, the hyphen of "20-5-1" would make twenty-five.
    hyphen = Rule(rf"(?<={_NUMBER})-(?={_NUMBER})", _sign, "-")
    numeral = Rule("[Ⅰ-ⅿ]{1,9}", _roman_signs, "[Ⅰ-ⅿ]")
    if not grammar.names:
        return [numeral, hyphen]
    return [
        numeral,
        Rule(rf"(?<= )([IVXL]{{1,9}})[-–]([IVXL]{{1,9}}){END}", _roman_range, "[IVXL][-–][IVXL]"),
        roman,
        Rule(
            rf"(?<= )(?:x{{0,3}}(?:i[vx]|v?i{{2,3}})|x{{1,3}}vi?|x{{1,3}}i){END}", _small_roman, rf" [ivx]{{2,}}{END}"
        ),
        Rule(rf"(?:(?<=[\w{READ}{READ_AMOUNT}] )|(?<=[\w{READ}{READ_AMOUNT}]))[!=]=(?= ?{_NUMBER})", _sign, "[!=]="),
        Rule("§§?", _sign, "§"),
        Rule(rf"(?<={_NUMBER})\.(?=[a-z]{{1,4}}{END})", _sign, rf"{_NUMBER}\.[a-z]"),
        Rule(rf"(?<=[{LETTER}]{{2}})\.(?=(?:{_FILES}){END})", _sign, rf"\.(?:{_FILES})"),
        Rule(rf"(?<={READ_AMOUNT})(?:[-–~]| [-–] )(?={READ_AMOUNT})", _range, "[-–~]"),
        hyphen,
        Rule(
            rf"(?<={_NUMBER}) ?[*/] ?(?={_NUMBER})|(?<={_NUMBER})\+|"
            rf"(?<=[\w{READ}{READ_AMOUNT}] )[=+×÷](?= [\w{READ}{READ_AMOUNT}])",
            _sign,
            "[×*÷+=/]",
        ),
        Rule(rf"(?<![-=<>~])(?:[<>]=?|~)(?= ?{_NUMBER})|{START}#(?={_NUMBER})", _sign, "[<>~#]"),
        Rule(rf"(?<=[{LETTER}])=(?={_NUMBER})", _sign, "="),
        Rule(rf"(?<!\S)&(?!\S)|(?<![\w@])@(?=[{LETTER}{READ_AMOUNT}])", _sign, "[&@]"),
        Rule(rf"(?:(?<=[A-Z{READ}{READ_AMOUNT}])&(?=[A-Z])|(?<=[a-z])&(?=[{LETTER}]+{END}(?![;=])))", _sign, "&"),
        Rule(
            rf"(?<=[{LETTER}])(?:\+\+|\+(?![\w+{READ}{READ_AMOUNT}]))|(?<=[{LETTER}])\+(?=[{LETTER}])", _pluses, r"\+"
        ),
        Rule(r"(?<=[^\W\d] )/(?= [^\W\d])|(?<=[a-z]{3})(?<!\band)/(?=[a-z]{3})", _sign, "/"),
    ]


def _sign(match: Match, grammar: Grammar) -> str:
    symbol = match[0].strip()
    return grammar.name({"*": "×", "<=": "≤", ">=": "≥", "~": "≈", "!=": "≠", "==": "=", "§§": "§"}.get(symbol, symbol))


def _pluses(match: Match, grammar: Grammar) -> str:
    return grammar.join(*map(grammar.name, match[0]))


def _roman_signs(match: Match, grammar: Grammar) -> str | None:
    """Unicode's own numerals, which are never letters."""
    if (value := roman_value(unicodedata.normalize("NFKC", match[0]).upper())) is None:
        return None
    name = compiled(rf"\b({MONARCHS}) \Z").search(before(match))
    return grammar.regnal(value, name[1]) if name else grammar.cardinal(value)


def _range(match: Match, grammar: Grammar) -> str | None:
    in_a_chain = compiled(f"[-–]{_NUMBER}+\\Z").search(before(match)) or compiled(f"{_NUMBER}+[-–]").match(after(match))
    return None if in_a_chain else grammar.range_word


def _roman_range(match: Match, grammar: Grammar) -> str | None:
    low, high = map(roman_value, match.groups())
    if not (low and high and low < high and ends_in(before(match), grammar.divisions, "s? ")):
        return None
    return grammar.join(grammar.cardinal(low), grammar.range_word, grammar.cardinal(high))


def _small_roman(match: Match, grammar: Grammar) -> str | None:
    value = roman_value(match[0].upper())
    return grammar.cardinal(value) if value and ends_in(before(match), grammar.divisions) else None


def _roman(match: Match, grammar: Grammar) -> str | None:
    numeral, left = match[0], before(match)
    name = compiled(rf"([{LETTER}]+) \Z").search(left)
    if not name or (value := roman_value(numeral)) is None:
        return None
    is_title = name[1][0].isupper()
    if ends_in(left, grammar.divisions):
        # "the part I like" holds a pronoun, and "appendix C" a letter.
        is_number = len(numeral) > 1 and (is_title or value < 40) or numeral in "VX" or numeral == "I" and is_title
        is_pronoun = numeral == "I" and grammar.is_pronoun(left, after(match))
        return grammar.cardinal(value) if is_number and not is_pronoun else None
    if is_title and ends_in(left, MONARCHS) and value < 40:
        is_initial = len(numeral) == 1 and compiled(r"\. [A-Z]").match(after(match)) and numeral != "I"
        is_pronoun = numeral == "I" and not (
            ends_in(left, r"(?:king|queen|pope|tsar|emperor) \w+") or compiled(" of |['’]s").match(after(match))
        )
        return None if is_initial or is_pronoun and grammar.code == "en" else grammar.regnal(value, name[1])
    if is_title and numeral in ("II", "III", "IV") and grammar.code == "en" and ends_in(left, MONARCHS, r" \w+ "):
        return grammar.regnal(value, name[1])  # an heir
    # "IV", "VI" and "XXX" are too often something else.
    return grammar.cardinal(value) if is_title and compiled("X*V?I{2,3}|X+I[VX]").fullmatch(numeral) else None
