"""German."""

import re

from vllm_omni_chatterbox.text.spoken.dates import checked
from vllm_omni_chatterbox.text.spoken.grammar import (
    END,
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
    table,
)
from vllm_omni_chatterbox.text.spoken.symbols import MONARCHS, roman_value

_MONTHS = re.split(" ", "Januar Februar März April Mai Juni Juli August September Oktober November Dezember")
_MONTH = rf"{'|'.join(_MONTHS)}|Jänner|Jan|Feb|Mär|Apr|Jun|Jul|Aug|Sept?|Okt|Nov|Dez"
_OFTEN_NUMBERED = (
    r"\w*(?:geburtstag|jahrestag|jahrhunderts?|platz|klasse|stock|etage|auflage|liga|"
    r"spieltag|semester|quartal|weltkriegs?)|"
    "mal|advent|preis|runde|kapitel|teil|akt|minute|halbzeit|jubiläum"
)
_DATIVE = "mit|nach|seit|von|bei|zu|aus|vor|in|ab|an"
_OWNER = "(?:[mdsk]?ein|ihr|unser|eur|dies|jed)"
_TAKES_EN = rf"am|im|vom|zum|zur|beim|dem|den|des|ab|bis|seit|{_OWNER}e[mnrs]|(?:{_DATIVE}|auf|während|wegen) der"
_TAKES_E = f"der|die|das|ins|ans|{_OWNER}e"
_FEMININE = (
    r"\w*(?:e|ung|heit|keit|schaft|ion|tät|ik|ur|enz|erin|uhr|zahl|zeit|nacht|stadt|"
    r"frau|person|tür|hand|welt|mark|wahl|antwort|nachricht|datei|nummer|pizza|mail|"
    r"million)"
)
_NEUTER = r"\w*(?:gramm|kilo|pfund|jahr|glas|chen|brot|dutzend|prozent)"
_NOT_FEMININE = r"\w*(?:name|(?<!se)kunde|junge|käse|auge|ende|kollege|hase|löwe|gebäude|byte|sprung|euro)"
_OPENS_A_SENTENCE = "der|die|das|ein|eine|er|sie|es|wir|ich|du|ihr|dann|danach|und|aber|doch|bitte|am|im|in|wie|was|wer"


class German(Grammar):
    names = table(
        ". Punkt; @ at; _ Unterstrich; / Schrägstrich; - Bindestrich; : Doppelpunkt; + plus; ± plus minus; & und;"
        "% Prozent; # Nummer; = gleich; × mal; ÷ geteilt durch; ^ hoch; < weniger als; > mehr als; ≤ höchstens;"
        "≥ mindestens; ≈ etwa; ≠ ungleich; § Paragraf; √ Wurzel aus"
    )
    range_word, ratio_word = "bis", "zu"
    per = "{} pro {}"
    currencies = table(
        "$ Dollar|Dollar|Cent|Cent; USD US-Dollar|US-Dollar|Cent|Cent; EUR Euro|Euro|Cent|Cent;"
        "GBP Pfund|Pfund|Penny|Pence; CHF Franken|Franken|Rappen|Rappen; ¥ Yen; JPY Yen; CNY Yuan; INR Rupie|Rupien"
    )
    units = table(
        "Std duration-hour; Min duration-minute; Sek duration-second; qm area-square-meter; ha area-hectare;"
        "t mass-tonne; EL Esslöffel; TL Teelöffel; mV Millivolt; mv Millivolt;"
        "mAh Milliamperestunde|Milliamperestunden; ct Cent;"
        "Stk Stück; hl Hektoliter; dB Dezibel; Pa Pascal; mm2 Quadratmillimeter; mm² Quadratmillimeter"
    )
    scales = table("Mio Million|Millionen; Mrd Milliarde|Milliarden; Tsd Tausend") | {
        form: f"{one}|{many}"
        for one, many in (("Million", "Millionen"), ("Milliarde", "Milliarden"), ("Billion", "Billionen"))
        for form in (one, many, one.lower(), many.lower())
    }
    code_cues = r"\w*code|pin|tan|iban|isbn|id|plz|postleitzahl|\w+nummer|kennwort|passwort"
    phone_cues = "tel|telefon|fax|handy|notruf|durchwahl|wählen sie|wähle|rufen sie"
    cue_fillers = "ist|lautet|die"
    ratio_cues = r"\w*verhältnis|maßstab|\w*format|verdünnung|endete|gewann|verlor"
    labels = (
        r"seite|kapitel|absatz|nummer|nr\.|gleis|platz|raum|zimmer|teil|band|schritt|stufe|linie|artikel|§|punkt|tag"
    )
    divisions = "kapitel|teil|band|buch|akt|abschnitt|artikel|phase|typ|klasse|stufe"
    clock_suffix = "Uhr|h"
    clock_cues = "um|ab|gegen"
    date_cues = "am|vom|zum|bis|ab|seit|den|endet|beginnt"
    fraction_cues = "etwa|fast|nur|rund|zu|um|ist|sind|plus|minus|mal"
    of_cues = "der|des|aller|von|davon"
    per_units = table("d Tag; Mon Monat; Stk Stück")

    def idioms(self) -> list[Rule]:
        alone = rf"{START}(?<!\d[.,])"
        return [
            Rule(rf"{alone}(\d\d?)\.(\d\d?)\.(?!\d)", _day_and_month, r"\d\.\d\d?\."),
            Rule(
                rf"{alone}(\d{{1,4}})\.(?: ?(?P<link>[-–/]|bis|und) ?(\d\d?)\.)?(?!\d)(?: ?(?P<month>(?i:{_MONTH})"
                rf"){END}(?:\.(?= \d))?)?",
                _ordinal,
                r"\d\.",
            ),
            Rule(rf"{alone}(\d{{1,9}})s?te([mnrs]?){END}", lambda m, _: self.ordinal(int(m[1])) + m[2], r"\ds?te"),
            Rule(rf"{alone}(\d0|1[1-9]\d0|20\d0)er(n?){END}", lambda m, _: f"{self.year(int(m[1]))}er{m[2]}", "0er"),
            Rule(r"(?<=[a-z] )[IVX]{1,6}\.", _monarch, r"[IVX]\."),
            Rule(r"(?<=\d)(?:x| x )(?=\d)", lambda *_: "mal", r"\d ?x"),
            Rule(r"(?<=\d)x(?= [a-zäöü])", lambda *_: "mal", r"\dx "),
            Rule(rf"{alone}0(\d)(?= Uhr\b)", lambda hour, _: self.count(int(hour[1]), "", " Uhr"), r"0\d Uhr"),
            Rule(r"(?<=[a-zß]{3})str\.(?= \d)", lambda *_: "Straße", r"str\. \d"),
            Rule(r"(?<![\w.])S\.(?= \d)", _page, r"S\. \d"),
            Rule(r"\bNr\.(?= ?\d)", lambda *_: "Nummer", r"Nr\."),
        ]

    def is_year(self, number: int, before: str, after: str) -> bool:
        """In hundreds, which is the same number whatever it counts."""
        if not 1100 <= number < 2000:
            return False
        is_dated = ends_in(before, rf"jahre?s?|seit|{_MONTH}") or begins_with(after, r"[nv]\. ?Chr")
        return is_dated or not next_word(after).istitle() and (number >= 1500 or any(map(str.isalpha, before + after)))

    def country_code(self, digits: str) -> str:
        return self.integer(digits)

    def count(self, number: int, before: str, after: str) -> str:
        noun = next_word(after)
        if number % 100 != 1 or not noun[:1].isupper() or ends_in(before, self.labels):
            return self.cardinal(number)
        ending = "e" if noun != "Uhr" and _is_feminine(noun) else ""
        if number == 1 and noun != "Uhr" and ends_in(before, _DATIVE):
            ending = "er" if ending else "em"
        elif number == 1 and noun in ("Tag", "Monat", "Euro", "Dollar", "Cent") and ends_in(before, "für|um|ohne"):
            ending = "en"
        return self.cardinal(number).removesuffix("s") + ending

    def measure(self, before: str, after: str) -> str:
        return noun if (noun := next_word(after)).istitle() else ""

    def ordinal(self, number: int) -> str:
        return self.cardinal(number, "ordinal")

    def regnal(self, number: int, name: str) -> str:
        return f"{'die' if name == 'Elisabeth' else 'der'} {self.ordinal(number).title()}"

    def fraction(self, whole: int | None, top: int, bottom: int, noun: str) -> str | None:
        if bottom == 1 or top > bottom and bottom > 10:
            return None
        part = "halb" if bottom == 2 else (self.ordinal(bottom).removeprefix("ein") + "l").title()
        words = self.join("ein" if top == 1 else self.cardinal(top), part + "e" * (bottom == 2 and top > 1))
        if whole is not None:
            return self.join("ein" if whole == 1 else self.cardinal(whole), words, noun)
        if noun and words == "ein halb":
            words = (
                "eine halbe"
                if _is_feminine(noun)
                else "ein halbes"
                if compiled(_NEUTER).fullmatch(noun.lower())
                else "ein halber"
            )
        return self.join(words, noun)

    def date(self, day: int, month: int, year: str, before: str) -> str:
        return self.join(self.ordinal(day) + _ending(before, ""), _MONTHS[month - 1], year)

    def clock(self, hour: int, minute: int, second: int | None, after: str) -> str:
        words = self.join("ein" if hour == 1 else self.cardinal(hour), "Uhr", self.cardinal(minute) if minute else "")
        if not second:
            return words
        # Without its noun, "fünf und dreißig" would be heard as 35.
        minutes, seconds = (
            f"{self.count(number, '', ' ' + noun)} {noun}{'n' * (number != 1)}"
            for number, noun in ((minute, "Minute"), (second, "Sekunde"))
        )
        return f"{self.clock(hour, 0, None, after)}, {minutes} und {seconds}"


def _is_feminine(noun: str) -> bool:
    return bool(compiled(_FEMININE).fullmatch(noun.lower())) and not compiled(_NOT_FEMININE).fullmatch(noun.lower())


def _ending(before: str, noun: str) -> str:
    """What the words around an ordinal add to its "-te"."""
    if ends_in(before, _TAKES_EN):
        return "n"
    return "" if ends_in(before, _TAKES_E) or _is_feminine(noun) else "r"


def _stop(match: Match) -> str:
    """An ordinal's dot may end the sentence too."""
    right = after(match)
    return (
        "."
        if not right.strip(" ") or right[0] == "\n" or begins_with(right, _OPENS_A_SENTENCE) and right[1].isupper()
        else ""
    )


def _day_and_month(match: Match, german: German) -> str | None:
    if ends_in(before(match), f"{german.labels}|{german.divisions}|version"):
        return None
    words = checked(match[1], match[2], None, before(match), german)
    return words and words + _stop(match)


def _ordinal(match: Match, german: German) -> str | None:
    left, right, month = before(match), after(match), match["month"]
    has_article = ends_in(left, f"{_TAKES_EN}|{_TAKES_E}|{_OWNER}") and not ends_in(left, "ab|bis|seit")
    if has_article and _stop(match) and not month:
        has_article = ends_in(left, "am|vom|zum|dem|den|der")  # "Wählen Sie die 3." names a number
    if len(match[1]) == 4 and (month or _stop(match)) and int(match[1]) % 1000:
        return None
    if not (month or has_article or begins_with(right, _OFTEN_NUMBERED) and not ends_in(left, german.labels)):
        return None
    ending = _ending(left, "" if month else next_word(right))
    words = german.ordinal(int(match[1])) + ending
    if link := match["link"]:
        words += f" {'und' if link in ('und', '/') else 'bis'} {german.ordinal(int(match[3]))}{ending}"
    if month:
        return f"{words} {next((name for name in _MONTHS if name.startswith(month[:3].title())), month)}"
    return words + _stop(match)


def _page(match: Match, _: German) -> str | None:
    return "Seite" if ends_in(before(match), r"auf|siehe|vgl\.|ab|von") or before(match).endswith((", ", "(")) else None


def _monarch(match: Match, german: German) -> str | None:
    name, value = re.search(r"\w+(?= \Z)", before(match)), roman_value(match[0][:-1])
    if not (name and value and ends_in(before(match), MONARCHS)):
        return None
    return german.regnal(value, name[0]) + _stop(match)
