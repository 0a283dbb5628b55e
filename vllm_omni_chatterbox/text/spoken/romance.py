"""French, Spanish, Portuguese and Italian, whose numbers agree with their nouns in much the same way."""

import re

from vllm_omni_chatterbox.text.spoken import amounts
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
    compiled,
    ends_in,
    next_word,
    table,
)
from vllm_omni_chatterbox.text.spoken.symbols import roman_value

_ORDINAL = rf"{START}(?<!\d[.,])([1-9]\d{{0,2}}(?:[ .]\d{{3}}){{1,3}}|[1-9]\d{{0,9}})"


def _scales(*pairs: str) -> dict[str, str]:
    return {form: pair for pair in pairs for form in pair.split("|")}


class Romance(Grammar):
    # A noun's gender is guessed from these patterns. A wrong guess is a slip of grammar, never another number.
    feminine = ""
    masculine = ""  # the exceptions
    not_nouns = ""
    noun_follows_the_whole = True
    of_word = "de "
    half = ""
    parts: dict[int, str] = {}

    def is_feminine(self, noun: str) -> bool:
        noun = noun.lower().partition(" ")[0]
        return bool(compiled(self.feminine).fullmatch(noun)) and not compiled(self.masculine).fullmatch(noun)

    def count(self, number: int, before: str, after: str) -> str:
        noun = next_word(after)
        if not noun.islower() or compiled(self.not_nouns).fullmatch(noun) or ends_in(before, self.labels):
            return self.cardinal(number)
        if noun in self.locale.months["format"]["wide"].values():
            return self.join(self.first_day() if number == 1 else self.cardinal(number), self.date_link.strip())
        if 1900 <= number < 2100 and not noun.endswith("s"):  # a year, before its verb
            return self.cardinal(number)
        return self.agreeing(number, noun)

    def measure(self, before: str, after: str) -> str:
        noun = next_word(after)
        return noun if noun.islower() and not compiled(self.not_nouns).fullmatch(noun) else ""

    def agreeing(self, number: int, noun: str) -> str:
        return self.cardinal(number, "cardinal-feminine" if self.is_feminine(noun) else "cardinal-masculine")

    def country_code(self, digits: str) -> str:
        return self.integer(digits)

    def decimals(self, digits: str) -> str:
        """As one number, or in pairs, as far as the ear can follow."""
        if len(digits) <= 3:
            return self.integer(digits)
        return self.join(*map(self.integer, re.findall("..", digits))) if len(digits) in (4, 6) else self.digits(digits)

    def first_idioms(self) -> list[Rule]:
        months = "|".join(self.locale.months["format"]["wide"].values())
        days = rf"{START}(?<![\d/-])[0-3]?\d(?:/[0-3]?\d|(?:[-/][0-3]?\d){{2,6}})(?= (?:de )?(?i:{months}){END})"
        return [Rule(days, self._days, r"\d[-/]\d")]

    def _days(self, match: Match, _: Grammar) -> str:
        return ", ".join(self.cardinal(int(day)) for day in re.split("[-/]", match[0]))

    def first_day(self) -> str:
        return self.ordinal(1)

    def ordinal(self, number: int, feminine: bool = False) -> str:
        return self.cardinal(number, "ordinal-feminine" if feminine else "ordinal-masculine")

    def regnal(self, number: int, name: str) -> str:
        return self.ordinal(number, name in ("Isabel", "Elisabetta")) if number <= 10 else self.cardinal(number)

    def of(self, noun: str) -> str:
        return self.of_word + noun

    def part(self, bottom: int) -> str | None:
        return self.parts.get(bottom) or self.ordinal(bottom)

    def plural(self, word: str) -> str:
        return word if word.endswith("s") else word + "s"

    def fraction(self, whole: int | None, top: int, bottom: int, noun: str) -> str | None:
        if bottom == 1 or top > bottom > 10 or not (part := self.part(bottom)):
            return None
        words = f"{self.agreeing(top, 'tempo')} {part if top == 1 else self.plural(part)}"
        is_half = (top, bottom) == (1, 2)
        half = self.half[:-1] + "a" if self.half.endswith("o") and self.is_feminine(noun) else self.half
        if whole is not None:
            number = self.agreeing(whole, noun) if noun else self.cardinal(whole)
            return self.join(number, noun, self.name("&"), half if is_half else words)
        if is_half and noun and self.half.endswith("o"):
            return f"{half} {noun}"
        if is_half and noun:
            return f"{self.agreeing(1, noun)} {half} {noun}"
        return self.join(words, noun and self.of(noun))

    def date(self, day: int, month: int, year: str, before: str) -> str:
        parts = [self.first_day() if day == 1 else self.cardinal(day), self.month(month), year]
        return f" {self.date_link}".join(filter(None, parts))

    def clock(self, hour: int, minute: int, second: int | None, after: str) -> str:
        if second:
            return self.timed(hour, minute, second)
        hours = self.cardinal(hour, "cardinal-feminine")
        return self.join(hours, self.name("&"), self.cardinal(minute)) if minute else hours

    def idioms(self) -> list[Rule]:
        return [
            Rule(
                rf"{_ORDINAL}(\.?(?:[ºª]|ᵉʳ)|\.?er|\.[oa]|°|(?<=\d)r?[oa]|[dtmv][oa]){END}(?! ?[CF]\b)",
                _marked_ordinal,
                r"\d\.?[ºªᵉ°a-z]",
            ),
            Rule(r"(?<=\d)(?:x| x )(?=\d)", lambda *_: self.name("×"), r"\d ?x"),
            Rule(r"\b[Nn]\.?[º°](?= ?\d)", lambda *_: self.name("#"), "[º°]"),
        ]


def _marked_ordinal(match: Match, grammar: Romance) -> str | None:
    number, mark = int(re.sub(r"\D", "", match[1])), match[2]
    if mark in ("°", "º"):  # either is typed for the other
        noun = next_word(after(match))
        is_before_noun = (
            noun
            and not compiled(grammar.not_nouns).fullmatch(noun)
            and not re.match("cent[ií]|cels|grad|bajo", noun.lower())
        )
        has_article = ends_in(before(match), "il|el|o|al|del|nel|no|do|le|su|suo|seu|mi|mio|meu|un|um", " ") or before(
            match
        ).endswith(("l'", "l’"))
        has_article |= bool(re.fullmatch("piano|posto|anno|secolo|piso|lugar|puesto|año|andar|ano", noun))
        is_negative = before(match).endswith(("-", "−"))
        if is_negative or mark == "°" and not (has_article and (is_before_noun or number == 1)):
            return None
    if mark in ("a", "o") and not next_word(after(match)):
        return None
    if mark.endswith(("er", "ᵉʳ")) and grammar.code == "es":
        return grammar.cardinal(number, "ordinal-masculine-adjective")
    noun = next_word(after(match))
    if grammar.code == "es" and mark[-1] in "º°" and noun.islower() and not compiled(grammar.not_nouns).fullmatch(noun):
        return grammar.cardinal(number, "ordinal-masculine-adjective")
    return grammar.ordinal(number, mark[-1] in "ªa")


def _hours(match: Match, grammar: Romance) -> str:
    return grammar.clock(int(match[1]), int(match[2] or 0), None, after(match))


_HOURS = Rule(rf"{START}(?<!\d[.,])([01]?\d|2[0-4]) ?h ?([0-5]\d)(?: ?min)?{END}", _hours, r"\d ?h ?\d", READ_AMOUNT)


class French(Romance):
    names = table(
        ". point; @ arobase; _ tiret bas; / barre oblique; - tiret; : deux-points; + plus; ± plus ou moins; & et;"
        "% pour cent; # numéro; = égale; × fois; ÷ divisé par; ^ puissance; < moins de; > plus de; ≤ au plus;"
        "≥ au moins; ≈ environ; ≠ différent de; § paragraphe; √ racine de"
    )
    range_word, ratio_word, per, half = "à", "pour", "{} par {}", "demi"
    currencies = table(
        "$ dollar|dollars|cent|cents; USD dollar américain|dollars américains|cent|cents;"
        "EUR euro|euros|centime|centimes; GBP livre|livres|penny|pence; ¥ yen|yens; JPY yen|yens; CNY yuan|yuans;"
        "CHF franc suisse|francs suisses|centime|centimes"
    )
    units = table(
        "Ko digital-kilobyte; Mo digital-megabyte; Go digital-gigabyte; To digital-terabyte;"
        " ha area-hectare; t mass-tonne"
    )
    scales = _scales("million|millions", "milliard|milliards") | table(
        "k mille; M million|millions; Md milliard|milliards; Mds milliard|milliards"
    )
    code_cues = "code|pin|iban|isbn|id|identifiant|référence|numéro de \\w+"
    phone_cues = "tél|tel|téléphone|fax|appelez|composez|(?:mon|son|notre|votre) numéro"
    cue_fillers = "est|le|postal|secret|de|vérification|confirmation"
    ratio_cues = "ratio|rapport|échelle|format|dilution"
    labels = "page|chapitre|numéro|article|ligne|étape|salle|quai|tome"
    divisions = "chapitre|partie|tome|livre|acte|scène|article|titre|phase|type"
    clock_suffix, clock_cues = "h|heures?", "vers"
    date_cues, fraction_cues, of_cues = "le|du|au", "les|aux|environ|presque|est|font", "de|des|du|d(?=['’])"
    per_units = table("j jour")
    feminine = (
        r"\w*(?:ion|té|ée|ette|elle|ance|ence|ure|ie|ine|ère|onne|ille|ise|ade|ude|asse|"
        r"ace|che)s?|(?:heure|minute|seconde|femme|page|livre|nuit|foi|maison|chambre|table|"
        r"pomme|porte|voi[ex]|chose|carte|étoile|note|classe|boîte|dose|goutte|ville|rue|"
        r"lettre|part|main|fleur|tarte|pièce|commande|école|équipe)s?"
    )
    masculine = (
        r"(?:million|billion|avion|camion|lion|été|côté|comité|musée|lycée|frère|père|magazine|"
        r"dimanche|silence|espace|incendie|degré)s?"
    )
    not_nouns = "et|ou|de|du|des|à|au|aux|sur|en|est|pour|par|dans|la|le|les|que|qui|sont|ont|a"
    parts = {2: "demi", 3: "tiers", 4: "quart"}

    def idioms(self) -> list[Rule]:
        suffix = "(ers?|ᵉʳ|[eè]?res?|ʳᵉ|i?[eè]mes?|es?|ᵉ|nde?)"
        return [
            _HOURS,
            Rule(rf"{START}(?<![.,])(?<!\d )([-−]?\d{{1,3}}) ?€(\d\d){END}", self._price, r"€\d", READ_AMOUNT),
            Rule(rf"{_ORDINAL}{suffix}{END}", self._ordinal, r"\d[eèᵉʳrin]"),
            Rule(rf"{START}([IVX]{{2,6}}|[IVX](?=er|\w+ siècle)){suffix}{END}", self._ordinal, "[IVX][eèᵉ]"),
            *super().idioms(),
        ]

    def _price(self, match: Match, _: Grammar) -> str | None:
        return amounts.read(f"{match[1]},{match[2]} €", self)

    def pair(self, digits: str) -> str:
        return self.integer(digits)

    def _ordinal(self, match: Match, _: Grammar) -> str | None:
        number = int(re.sub(r"\D", "", match[1])) if match[1][0].isdecimal() else roman_value(match[1])
        if match[2].startswith("nd"):
            return "seco" + match[2] if number == 2 else None
        is_feminine, plural = "re" in match[2] or "ʳᵉ" in match[2], "s" * match[2].endswith("s")
        return self.ordinal(number, is_feminine) + plural if number else None

    def ordinal(self, number: int, feminine: bool = False) -> str:
        if number == 1:
            return "première" if feminine else "premier"
        stem = re.sub(r"(?:(?<=vingt)s|(?<=cent)s|(?<=ion)s|(?<=ard)s|e)$", "", self.cardinal(number))
        return re.sub("q$", "qu", re.sub("f$", "v", stem)).removeprefix("un ") + "ième"

    def regnal(self, number: int, name: str) -> str:
        return "premier" if number == 1 else self.cardinal(number)

    def of(self, noun: str) -> str:
        return f"d'{noun}" if noun[0] in "aeiouéh" else f"de {noun}"

    def clock(self, hour: int, minute: int, second: int | None, after: str) -> str:
        if second:
            return self.timed(hour, minute, second)
        minutes = self.cardinal(minute, "cardinal-feminine") if minute else ""
        return self.join(self.cardinal(hour, "cardinal-feminine"), "heures" if hour > 1 else "heure", minutes)


class Spanish(Romance):
    names = table(
        ". punto; @ arroba; _ guion bajo; / barra; - guion; : dos puntos; + más; ± más o menos; & y; % por ciento;"
        "# número; = igual a; × por; ÷ entre; ^ elevado a; < menos de; > más de; ≤ como máximo; ≥ al menos;"
        "≈ aproximadamente; ≠ distinto de; § párrafo; √ raíz de"
    )
    range_word, ratio_word, per, half, date_link = "a", "a", "{} por {}", "medio", "de "
    currencies = table(
        "$ dólar|dólares|centavo|centavos; USD dólar estadounidense|dólares estadounidenses|centavo|centavos;"
        "EUR euro|euros|céntimo|céntimos; GBP libra|libras|penique|peniques; ¥ yen|yenes; JPY yen|yenes;"
        "CNY yuan|yuanes; KRW won|wones; MXN peso mexicano|pesos mexicanos|centavo|centavos; CRC colón|colones;"
        "ESP peseta|pesetas; INR rupia|rupias; PEN sol|soles|céntimo|céntimos; GTQ quetzal|quetzales|centavo|centavos;"
        "PYG guaraní|guaraníes"
    )
    units = table(
        "seg duration-second; t mass-tonne; kr corona|coronas; fr franco|francos; rs rupia|rupias; pta peseta|pesetas;"
        "ptas peseta|pesetas; ¢ centavo|centavos; gr mass-gram; hs duration-hour; hrs duration-hour"
    ) | {sign + gap + c: "grado centígrado|grados centígrados" for sign in "°º" for gap in ("", " ") for c in "cC"}
    scales = _scales("millón|millones", "billón|billones", "trillón|trillones", "mil", "mil millones") | {
        "M": "millón|millones"
    }
    code_cues = "código|clave|pin|iban|isbn|id|contraseña|ext|extensión|referencia|número de \\w+"
    phone_cues = "tel|teléfono|fax|móvil|llam[ae]|llám[ae](?:me|nos)|llamar|marque|(?:mi|su|tu|nuestro) número"
    cue_fillers = "es|el|al|postal|de|verificación|confirmación|seguridad"
    ratio_cues = "proporción|relación|escala|formato|dilución"
    labels = "página|capítulo|número|artículo|línea|paso|sala|año"
    divisions = "capítulo|parte|tomo|libro|acto|escena|artículo|título|siglos?|fase|tipo"
    clock_suffix, clock_cues = "h|hs|hrs|horas", "las|la"
    date_cues, fraction_cues, of_cues = "el|del|al|día", "los|las|casi|unos|es|son", "de|del|partes"
    per_units = table("d día")
    feminine = (
        r"\w*(?:as?|[cs]ión|[cs]iones|[dt]ad(?:es)?|tud(?:es)?)|(?:noche|tarde|calle|clase|"
        r"parte|llave|mano|foto|moto)s?|(?:mujer|flor|red|ley)(?:es)?|vez|veces|imagen|imágenes"
    )
    masculine = r"(?:día|mapa|planeta|\w+(?:ema|grama|ioma)|clima|sofá)s?"
    not_nouns = (
        "y|o|e|u|de|del|a|al|en|es|era|fue|por|para|con|sin|la|las|el|los|que|se|más|menos|"
        "entre|sobre|hasta|contra|no|ha|son"
    )
    parts = {2: "medio", 3: "tercio"}

    def ordinal(self, number: int, feminine: bool = False) -> str:
        words = super().ordinal(number, feminine).replace("octingésim", "octingentésim")  # a slip in CLDR
        words = re.sub(r"\bdécim[oa] o?", "decimo", re.sub(r"\bvigésim[oa] o?", "vigesimo", words))
        return re.sub("^decimoprimer(?=.)", "undécim", re.sub("^decimosegund", "duodécim", words))

    def part(self, bottom: int) -> str | None:
        if bottom <= 10 or bottom <= 1000 and bottom % 100 == 0:
            return super().part(bottom)
        if bottom > 100:
            return self.cardinal(bottom).replace(" ", "") + "ésimo" if bottom % 1000 == 0 else None
        stem = self.cardinal(bottom).replace(" y ", "i").translate(str.maketrans("éó", "eo"))
        return re.sub("a$|(?<=un)o$", "", stem) + "avo"

    def fraction(self, whole: int | None, top: int, bottom: int, noun: str) -> str | None:
        if whole is None and (top, bottom) == (1, 2) and not noun:
            return "medio"
        plain = self.join(
            "" if whole is None else f"{self.cardinal(whole)} y",
            self.cardinal(top),
            "sobre",
            self.cardinal(bottom),
            noun,
        )
        return super().fraction(whole, top, bottom, noun) or plain

    def idioms(self) -> list[Rule]:
        months = "|".join(self.locale.months["format"]["wide"].values())
        return [
            Rule(r"(?<=[Ss]iglo )[ivx]{1,6}\b", self._century, "iglo "),
            Rule(rf"(?<=[a-z] )[IVXL]{{2,7}}(?= [{LETTER}]{{4}})", self._roman_ordinal, " [IVXL]{2}"),
            Rule(rf"\b(?i:({months})) ([12]?\d|3[01]),? (?:del? )?([12]\d{{3}}){END}", self._month_first, r"\d{4}"),
            *super().idioms(),
        ]

    def first_idioms(self) -> list[Rule]:
        time = rf"{START}(?<!\d[.,:])(1[0-2]|0?[1-9])(?:[.:]([0-5]\d))? ?([apAP])(?:\. ?)?[mM]{END}(?:\.(?=,| [a-z]))?"
        return [Rule(time, self._time_of_day, r"\d ?[apAP]", READ_AMOUNT), *super().first_idioms()]

    def _time_of_day(self, match: Match, _: Grammar) -> str:
        hour = int(match[1])
        if match[3] in "aA":
            part = "de la noche" if hour == 12 else "de la mañana"
        else:
            part = "del mediodía" if hour == 12 else "de la tarde" if hour < 8 else "de la noche"
        return f"{self.clock(hour, int(match[2] or 0), None, '')} {part}"

    def _month_first(self, match: Match, _: Grammar) -> str:
        day = self.first_day() if match[2] == "1" else self.cardinal(int(match[2]))
        return f"{day} de {match[1].lower()} de {self.cardinal(int(match[3]))}"

    def _roman_ordinal(self, match: Match, _: Grammar) -> str | None:
        value, left = roman_value(match[0]), before(match)
        if not value or match[0] in ("XL", "XXL") or not ends_in(left, "el|la|del|al|su"):
            return None
        return self.ordinal(value, self.is_feminine(next_word(after(match))) or ends_in(left, "la"))

    def _century(self, match: Match, _: Grammar) -> str | None:
        return self.cardinal(value) if (value := roman_value(match[0].upper())) else None

    def clock(self, hour: int, minute: int, second: int | None, after: str) -> str:
        if not second and minute in (15, 30):
            return f"{self.cardinal(hour, 'cardinal-feminine')} y {'cuarto' if minute == 15 else 'media'}"
        return super().clock(hour, minute, second, after)


class Portuguese(Romance):
    names = table(
        ". ponto; @ arroba; _ sublinhado; / barra; - hífen; : dois pontos; + mais; ± mais ou menos; & e; % por cento;"
        "# número; = igual a; × vezes; ÷ dividido por; ^ elevado a; < menos de; > mais de; ≤ no máximo;"
        "≥ pelo menos; ≈ cerca de; ≠ diferente de; § parágrafo; √ raiz de"
    )
    range_word, ratio_word, and_word, per, half, date_link = "a", "para", "e", "{} por {}", "meio", "de "
    currencies = table(
        "$ dólar|dólares|centavo|centavos; USD dólar americano|dólares americanos|centavo|centavos;"
        "EUR euro|euros|cêntimo|cêntimos; BRL real|reais|centavo|centavos; GBP libra|libras|pêni|pence; ¥ iene|ienes"
    )
    scales = _scales("milhão|milhões", "bilhão|bilhões", "trilhão|trilhões", "mil", "mil milhões") | table(
        "mi milhão|milhões; bi bilhão|bilhões"
    )
    code_cues = "código|senha|pin|iban|isbn|id|cep|cpf|protocolo|número d[eoa] \\w+"
    phone_cues = "tel|telefone|fax|celular|ligue|ligar|disque|(?:meu|seu|nosso) número"
    cue_fillers = "é|o|para|postal|de|verificação|confirmação|segurança"
    ratio_cues = "proporção|razão|escala|formato|diluição"
    labels = "página|capítulo|número|artigo|linha|passo|sala|ano"
    divisions = "capítulo|parte|tomo|livro|ato|cena|artigo|título|séculos?|fase|tipo"
    clock_suffix, clock_cues = "h|horas", "às"
    date_cues, fraction_cues, of_cues = "dia|em|até|desde", "os|quase|cerca de|é|são", "de|d[oa]s?"
    feminine = (
        r"\w*(?:as?|[çs]ão|[çs]ões|dades?|gem|gens)|(?:noite|tarde|parte|chave|mão|foto|"
        r"classe)s?|(?:mulher|vez|flor|colher)(?:es)?"
    )
    masculine = r"(?:dia|mapa|planeta|\w*(?:ema|grama|ioma)|clima)s?|coraç\w+"
    not_nouns = (
        "e|ou|de|do|da|das|dos|a|à|às|ao|em|na|no|nas|é|era|foi|por|para|com|sem|o|as|os|que|se|mais|menos|até|contra"
    )
    parts = {2: "meio", 3: "terço"}

    def idioms(self) -> list[Rule]:
        return [_HOURS, *super().idioms()]

    def part(self, bottom: int) -> str | None:
        return super().part(bottom) if bottom <= 10 or bottom in (100, 1000) else f"{self.cardinal(bottom)} avos"

    def decimals(self, digits: str) -> str:
        return self.integer(digits) if len(digits) <= 2 else self.digits(digits)

    def clock(self, hour: int, minute: int, second: int | None, after: str) -> str:
        if second:
            return self.timed(hour, minute, second)
        hours = f"{self.cardinal(hour, 'cardinal-feminine')} {'horas' if hour > 1 else 'hora'}"
        return f"{hours} e {self.cardinal(minute)}" if minute else hours


class Italian(Romance):
    names = table(
        ". punto; @ chiocciola; _ trattino basso; / barra; - trattino; : due punti; + più; ± più o meno; & e;"
        "% per cento; # numero; = uguale a; × per; ÷ diviso; ^ elevato a; < meno di; > più di; ≤ al massimo;"
        "≥ almeno; ≈ circa; ≠ diverso da; § paragrafo; √ radice di"
    )
    range_word, ratio_word, and_word, per, half, of_word = "a", "a", "e", "{} al {}", "mezzo", "di "
    currencies = table(
        "$ dollaro|dollari|centesimo|centesimi; USD dollaro americano|dollari americani|centesimo|centesimi;"
        "EUR euro|euro|centesimo|centesimi; GBP sterlina|sterline|penny|pence; ¥ yen;"
        "CHF franco svizzero|franchi svizzeri|centesimo|centesimi; RUB rublo|rubli|copeco|copechi"
    )
    units = table("gg duration-day; ha area-hectare; t mass-tonne; mq area-square-meter; kmq area-square-kilometer")
    scales = _scales("milione|milioni", "miliardo|miliardi", "mila") | table(
        "mln milione|milioni; mld miliardo|miliardi"
    )
    code_cues = "codice|pin|iban|isbn|id|cap|password|numero d(?:i |['’])\\w+"
    phone_cues = "tel|telefono|fax|cellulare|chiam[ai]|chiama[rt]e|(?:mio|suo|tuo|nostro) numero"
    cue_fillers = "è|il|postale|di|verifica|conferma|sicurezza"
    ratio_cues = "rapporto|proporzione|scala|formato|diluizione"
    labels = "pagina|capitolo|numero|articolo|linea|passo|sala|binario|anno"
    divisions = "capitolo|parte|tomo|libro|atto|scena|articolo|titolo|canto|secolo|fase|tipo"
    clock_cues = "alle|dalle|ore|le"
    date_cues, fraction_cues, of_cues = "il|dal|al|del", "i|circa|quasi|è|sono", "di|de[il]|dell[aeo]?|degli"
    feminine = (
        r"\w*(?:a|[sz]ione|tà|trice)|notte|parte|chiave|mano|foto|classe|ore|estate|immagine|indagine|origine|arte|auto"
    )
    masculine = r"\w+(?:ema|gramma|wattora)|clima|pianeta"
    not_nouns = (
        "e|o|di|del|della|a|al|alla|in|è|era|per|con|su|da|il|la|le|che|si|più|meno|tra|fra|"
        "oppure|ancora|ed|ad|alle|allo|una|ha|ma|non|sono"
    )
    parts = {2: "mezzo"}

    def idioms(self) -> list[Rule]:
        return [
            Rule(rf"{START}[IVX]{{1,6}}(?= secolo)", self._century, "secolo"),
            Rule(r"(?<=[Aa]nni )['’‘]([1-9]0)\b", lambda decade, _: self.cardinal(int(decade[1])), "nni "),
            Rule(
                rf"{START}(?<![-–−+.,/$€£])(?<!\d )(1|1/2|½) ([aeiou][a-zà]+){END}",
                self._before_a_vowel,
                "[12½] [aeiou]",
                READ_AMOUNT,
            ),
            *super().idioms(),
        ]

    def _before_a_vowel(self, match: Match, _: Grammar) -> str | None:
        noun = self.measure("", " " + match[2])
        if not self.is_feminine(noun) or ends_in(before(match), self.labels):
            return None
        return ("un'" if match[1] == "1" else "mezz'") + noun

    def elided(self, words: str) -> str:
        words = re.sub(r"\bal (\w+)", self._to_the, words)
        return re.sub(r"\b(un|mezz)a (?=[aeiou]\w\w)", r"\1'", words)

    def _to_the(self, match: Match) -> str:
        noun = match[1]
        return ("all'" if noun[0] in "aeiou" else "alla " if self.is_feminine(noun) else "al ") + noun

    def timed(self, hour: int, minute: int, second: int) -> str:
        return self.elided(super().timed(hour, minute, second))

    def _century(self, match: Match, _: Grammar) -> str | None:
        return self.ordinal(value) if (value := roman_value(match[0])) else None

    def agreeing(self, number: int, noun: str) -> str:
        if number != 1:
            return (
                re.sub("uno$", "un", self.cardinal(number))
                if noun == "anni" and number < 100
                else self.cardinal(number)
            )
        return "una" if self.is_feminine(noun) else "uno" if re.match("s[^aeiou]|z|gn|ps|y", noun) else "un"

    def regnal(self, number: int, name: str) -> str:
        return self.ordinal(number, name == "Elisabetta")

    def plural(self, word: str) -> str:
        return word[:-1] + "i"

    def decimals(self, digits: str) -> str:
        return self.integer(digits) if len(digits) <= 2 else self.digits(digits)
