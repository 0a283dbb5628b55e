"""Russian, in the nominative: one and two agree with their noun, whose ending shows its gender."""

from decimal import Decimal

from vllm_omni_chatterbox.text.spoken.grammar import END, START, Grammar, Match, Rule, compiled, next_word, table

_MASCULINE = (
    r"(?:мужчин|пап|дедушк|дяд|юнош|коллег)\w|(?:январ|феврал|апрел|июн|июл|сентябр|"
    r"октябр|ноябр|декабр|ма)я|марта|августа|года"
)
_FEMININE_IN_A_SOFT_SIGN = r"ночь|дверь|тетрадь|часть|площадь|мышь|вещь|дочь|мать|\w+ость"
# The form of an ordinal, by the ending written after its hyphen or by the form of "год" after it.
_ORDINALS = table(
    "й masculine; я feminine; е neuter; го masculine-genitive; му masculine-dative; м masculine-prepositional;"
    "ю feminine-accusative; год masculine; года masculine-genitive; году masculine-prepositional"
)


class Russian(Grammar):
    code_cues = "код|пин|пароль|индекс|pin|id"
    phone_cues = "тел|телефон|звоните|позвоните"
    cue_fillers = "подтверждения|по|номеру|—"

    def idioms(self) -> list[Rule]:
        alone = rf"{START}(?<!\d[.,])"
        return [
            Rule(rf"{alone}([1-9]\d{{0,3}})-(й|я|е|го|му|м|ю){END}", self._ordinal, r"\d-"),
            Rule(rf"{alone}(1\d{{3}}|20\d\d)(?= (год[ау]?){END})", self._ordinal, r"\d год"),
        ]

    def _ordinal(self, match: Match, _: Grammar) -> str | None:
        hundreds, rest = divmod(int(match[1]), 100)
        if not rest:
            return None
        # Only the last word is an ordinal. CLDR's rules fail on larger numbers.
        head = self.cardinal(hundreds * 100).removeprefix("одна ") if hundreds else ""
        if (form := _ORDINALS[match[2]]).endswith("prepositional"):  # CLDR's rule for it has gaps
            return self.join(
                head, self.cardinal(rest, "ordinal-masculine-dative").removesuffix("у").replace("ьо", "ье")
            )
        return self.join(head, self.cardinal(rest, f"ordinal-{form}"))

    def percentage(self, words: str, number: Decimal) -> str:
        return self.unit("concentr-percent", number).format(words)

    def count(self, number: int, before: str, after: str) -> str:
        noun, form = next_word(after), ""
        if len(noun) > 2 and not compiled(f"{_MASCULINE}|или|для|при|после|около").fullmatch(noun):
            if (
                number % 10 == 2
                and noun[-1] in "иы"
                or number % 10 == 1
                and (noun[-1] in "ая" or compiled(_FEMININE_IN_A_SOFT_SIGN).fullmatch(noun))
            ):
                form = "cardinal-feminine"
            elif number % 10 == 1 and noun[-1] in "ое":
                form = "cardinal-neuter"
        return self.cardinal(number, form)

    def date(self, day: int, month: int, year: str, before: str) -> str:
        return self.join(self.cardinal(day, "ordinal-neuter"), self.month(month), year)
