"""Russian, in the nominative: one and two agree with their noun, whose ending shows its gender."""

from vllm_omni_chatterbox.text.spoken.grammar import Grammar, compiled, next_word

_MASCULINE = (
    r"(?:мужчин|пап|дедушк|дяд|юнош|коллег)\w|(?:январ|феврал|апрел|июн|июл|сентябр|"
    r"октябр|ноябр|декабр|ма)я|марта|августа|года"
)
_FEMININE_IN_A_SOFT_SIGN = r"ночь|дверь|тетрадь|часть|площадь|мышь|вещь|дочь|мать|\w+ость"


class Russian(Grammar):
    code_cues = "код|пин|пароль|индекс|pin|id"
    phone_cues = "тел|телефон|звоните|позвоните"
    cue_fillers = "подтверждения|по|номеру|—"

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
