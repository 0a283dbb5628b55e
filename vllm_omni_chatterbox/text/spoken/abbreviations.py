"""Abbreviations that the number after them settles. Those in plain prose stay, as the models read them rightly."""

from vllm_omni_chatterbox.text.spoken.grammar import LETTER, READ, READ_AMOUNT, Match, Rule, before, table

BEFORE_A_NUMBER = {
    "de": table("abs Absatz; abb Abbildung; art Artikel; bd Band; ca circa; kap Kapitel; tel Telefon"),
    "en": table(
        "approx approximately; apt apartment; c circa; ca circa; ch chapter; chap chapter; dept department;"
        "eq equation; ext extension; fig figure; figs figures; nos numbers; p page; para paragraph; pg page; pp pages;"
        "ref reference; rm room; ste suite; tel telephone; ver version; vol volume; vols volumes; vs versus"
    ),
    "es": table("aprox aproximadamente; art artículo; cap capítulo; núm número; pág página; tel teléfono"),
    "fr": table("chap chapitre; env environ; fig figure; p page; pp pages; tél téléphone"),
    "it": table("art articolo; ca circa; cap capitolo; n numero; pag pagina; pagg pagine; tel telefono"),
    "pt": table("aprox aproximadamente; art artigo; cap capítulo; pág página; tel telefone"),
}
_ALSO_WORDS = {"Art", "c", "chap", "fig", "figs"}  # which may end a sentence


def rules(language: str) -> list[Rule]:
    if not (words := BEFORE_A_NUMBER.get(language)):
        return []

    def read(match: Match, _: object) -> str | None:
        short, left = match[1], before(match)
        follows_a_word = left.rstrip(" ")[-1:].isalpha()
        is_a_letter = len(short) == 1 and (short.isupper() or left.rstrip(" ").endswith((READ, READ_AMOUNT)))
        if is_a_letter or short in _ALSO_WORDS and follows_a_word and match["gap"] and not left.endswith("see "):
            return None
        long = words[short.lower()]
        return long.capitalize() if short[0].isupper() else long

    short = "|".join(words)
    pattern = rf"(?<![{LETTER}.'’/-])((?ai:{short}))\.(?=(?P<gap> ?)[{READ}{READ_AMOUNT}])"
    return [Rule(pattern, read, rf"\. ?[{READ}{READ_AMOUNT}]")]
