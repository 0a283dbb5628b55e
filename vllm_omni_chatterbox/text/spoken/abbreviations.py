"""Abbreviations. In English prose they stay, unless a number settles them, as the models read them rightly."""

import re
from collections.abc import Callable
from functools import cache

from vllm_omni_chatterbox.text.spoken.grammar import (
    LETTER,
    READ,
    READ_AMOUNT,
    Grammar,
    Match,
    Rule,
    after,
    before,
    compiled,
    ends_in,
    table,
)

BEFORE_A_NUMBER = {
    "de": table("abs Absatz; abb Abbildung; art Artikel; bd Band; ca circa; kap Kapitel; str Straße; tel Telefon"),
    "en": table(
        "approx approximately; apt apartment; c circa; ca circa; ch chapter; chap chapter; dept department;"
        "eq equation; ext extension; fig figure; figs figures; nos numbers; p page; para paragraph; pg page; pp pages;"
        "ref reference; rm room; ste suite; tel telephone; ver version; vol volume; vols volumes; vs versus"
    ),
    "es": table(
        "aprox aproximadamente; art artículo; cap capítulo; ext extensión; núm número; pág página; págs páginas;"
        "tel teléfono; vol volumen"
    ),
    "fr": table("art article; chap chapitre; env environ; fig figure; p page; pp pages; tél téléphone; vol volume"),
    "it": table("art articolo; ca circa; cap capitolo; n numero; pag pagina; pagg pagine; tel telefono"),
    "pt": table("aprox aproximadamente; art artigo; cap capítulo; pág página; tel telefone"),
}
_ALSO_WORDS = {"Art", "c", "chap", "fig", "figs"}  # which may end a sentence

# These mean one thing wherever they stand. A space may follow an inner dot. Those read with a dot may end a sentence.
_ANYWHERE = {
    "de": table(
        "z.B. zum Beispiel; d.h. das heißt; u.a. unter anderem; z.T. zum Teil; v.a. vor allem; i.d.R. in der Regel;"
        "bzw. beziehungsweise; bspw. beispielsweise; ggf. gegebenenfalls; evtl. eventuell; inkl. inklusive;"
        "exkl. exklusive; zzgl. zuzüglich; bzgl. bezüglich; vgl. vergleiche; usw. und so weiter.; etc. et cetera.;"
        "v.Chr. vor Christus.; n.Chr. nach Christus.; MwSt. Mehrwertsteuer.; Dr. Doktor; Prof. Professor; Hr. Herr;"
        "Mr. Mister; Mrs. Misses; Ms. Miss"
    ),
    "es": table(
        "Sr. señor; Sra. señora; Sres. señores; Sras. señoras; Srta. señorita; Dr. doctor; Dra. doctora; Dña. doña;"
        "D.ª doña; Sr.ª señora; Dr.ª doctora; Prof. profesor; Profa. profesora; Sto. santo; Sta. santa; Ud. usted.;"
        "Uds. ustedes.; Vd. usted.; Vds. ustedes.; Avda. avenida; Ctra. carretera; Dpto. departamento;"
        "p.ej. por ejemplo; etc. etcétera.; EE.UU. Estados Unidos.; a.C. antes de Cristo.; d.C. después de Cristo."
    ),
    "fr": table(
        "Mme madame; Mmes mesdames; Mlle mademoiselle; Mlles mesdemoiselles; MM. messieurs; Mgr monseigneur;"
        "Dr docteur; Drs docteurs; Dr. docteur; Pr professeur; Mᵐᵉ madame; Mᵐᵉˢ mesdames; Mˡˡᵉ mademoiselle;"
        "Mˡˡᵉˢ mesdemoiselles; Mᵍʳ monseigneur; Mᵉ maître; Dʳ docteur; Dʳˢ docteurs; Dʳᵉ docteure; Pʳ professeur;"
        "p.ex. par exemple; c.-à-d. c'est-à-dire; etc. et cetera.; av.J.-C. avant Jésus-Christ.;"
        "apr.J.-C. après Jésus-Christ."
    ),
    "it": table("Sig.ra signora; Dott.ssa dottoressa; ecc. eccetera.; a.C. avanti Cristo.; d.C. dopo Cristo."),
    "pt": table(
        "Sr. senhor; Sra. senhora; Dr. doutor; Dra. doutora; Prof. professor; p.ex. por exemplo;"
        "a.C. antes de Cristo.; d.C. depois de Cristo."
    ),
}


def rules(grammar: Grammar) -> list[Rule]:
    if not (words := BEFORE_A_NUMBER.get(grammar.code)):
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
    return [Rule(pattern, read, rf"\. ?[{READ}{READ_AMOUNT}]"), *_in_prose(grammar.code), *_in_dates(grammar)]


@cache
def parts_with_a_dot(language: str) -> set[str]:
    """In lower case. What follows one of these may still change how it is read."""
    inner = (part for short in _ANYWHERE.get(language, ()) for part in re.findall(r"(\w+)\.", short.lower()))
    return {*BEFORE_A_NUMBER.get(language, ()), *inner}


def _in_dates(grammar: Grammar) -> list[Rule]:
    """The first letters of a weekday or a month, beside a date's numbers. English has rules of its own."""
    if grammar.code == "en":
        return []
    days, months = (list(names["format"]["wide"].values()) for names in (grammar.locale.days, grammar.locale.months))
    number, month = f"[{READ}{READ_AMOUNT}]", "|".join(name[:3] for name in months)

    def named(names: list[str], least: int) -> Callable[[Match, Grammar], str | None]:
        def read(short: Match, _: Grammar) -> str | None:
            written = short[1] if grammar.code == "de" else short[1].lower()
            found = [name for name in names if name.startswith(written) and name != written]
            is_a_word = ends_in(before(short), "el|del|al|la|le|il|o|a") and written in ("mar", "mer", "dom")
            return found[0] if len(found) == 1 and len(written) >= least and not is_a_word else None

        return read

    word = rf"(?<![\w'’])([{LETTER}]{{2,5}})\."
    return [
        Rule(
            rf"{word}(?=,? (?:{number}{{6}}|{number}{{1,3}} (?:de )?(?:{month})))",
            named(days, 2 if grammar.code == "de" else 3),
            rf"\.,? {number}",
        ),
        Rule(rf"{word}(?= (?:de )?{READ_AMOUNT}{{4}}(?!{READ_AMOUNT}))", named(months, 3), rf"\. (?:de )?{number}"),
    ]


def _in_prose(language: str) -> list[Rule]:
    if not (words := _ANYWHERE.get(language)):
        return []
    by_key = {short.lower(): long for short, long in words.items()}

    def read(match: Match, _: object) -> str | None:
        short = match[0].replace(" ", "")
        is_known = short in words or short[0].lower() + short[1:] in words or short.islower() and "." in short
        # "D. H. Lawrence" and "A. C. Doyle" have initials, and "5 ms." is a time.
        if not is_known or short.isupper() and short not in words or short == "ms.":
            return None
        goes_on = compiled(r"[,;:!?)]| [^A-ZÀ-Þ¿¡]").match(after(match))
        return by_key[short.lower()].removesuffix("." if goes_on else "")

    longest_first = sorted(words, key=len, reverse=True)
    shorts = "|".join(re.sub(r"\\\.(?=\w)", r"\\. ?", re.escape(short)) for short in longest_first)
    found = [Rule(rf"(?<![\w.'’/-])(?ai:{shorts})(?!(?<!\.)\w|[a-zà-ÿ])", read, "[.DMP]")]
    if language == "fr":  # not an initial after a first name
        found.append(
            Rule(r"(?:(?<![^\n(])|(?<=[a-zà-ÿ,.!?«—] ))M\.(?= (?:l[e']|de |[A-ZÀ-Þ][a-zà-ÿ]))", _monsieur, r"M\. ")
        )
    return found


def _monsieur(match: Match, _: object) -> str | None:
    follows_a_name = compiled(r"(?<![.!?] )(?<=[^\n])\b[A-ZÀ-Þ][\w-]*\.? \Z|\b[A-Z]\. \Z").search(before(match))
    return None if follows_a_name or ends_in(before(match), "point|lettre|taille|vitamine|type") else "monsieur"
