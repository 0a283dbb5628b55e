import sys
from importlib import import_module
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import shared
from vllm_omni_chatterbox.checkpoint.locate import locate
from vllm_omni_chatterbox.text import readings
from vllm_omni_chatterbox.text.languages import LANGUAGES, language_code, script_warning
from vllm_omni_chatterbox.text.tokenizer import TOKENIZERS

IN_EACH_LANGUAGE = {
    "ar": "يغادر القطار في الساعة الثامنة.",
    "da": "Færgen sejler først på søndag.",
    "de": "Die Fähre verlässt den großen Hafen.",
    "el": "Το πλοίο φεύγει νωρίς το πρωί.",
    "en": "The ferry leaves at dawn; don't be late",
    "es": "¿Cuándo sale el próximo tren mañana?",
    "fi": "Lautta lähtee hyvin aikaisin.",
    "fr": "Le bateau part très tôt, ça m’étonne…",
    "he": "הָרַכֶּבֶת יוֹצֵאת בַּבֹּקֶר.",
    "hi": "ट्रेन आठ बजे जाती है।",
    "it": "Il traghetto partirà all'alba.",
    "ja": "電車は八時に東京へ出発します。",
    "ko": "기차는 여덟 시에 출발합니다.",
    "ms": "Feri bertolak pada waktu subuh.",
    "nl": "De veerboot vertrekt om één uur.",
    "no": "Fergen går før soloppgang.",
    "pl": "Prom odpływa o świcie.",
    "pt": "A balsa não sai amanhã.",
    "ru": "Паром уходит ещё до рассвета.",
    "sv": "Färjan går i gryningen.",
    "sw": "Kivuko kinaondoka alfajiri.",
    "tr": "İstanbul vapuru şafakta kalkıyor.",
    "zh": "子曰，明月几时有。",
}
PROSE = st.text("abcXYZ é.,:;-…—–“”‘’!?\n\t9", min_size=1).filter(str.strip)


def published(scheme, name, **more):
    return TOKENIZERS[scheme]({path.name: path for path in shared(f"checkpoints/tokenizers/{name}").iterdir()} | more)


@pytest.mark.parametrize(("scheme", "module"), [("english", "tts"), ("multilingual", "mtl_tts"), ("gpt2", "tts_turbo")])
def test_punctuation_is_resembles(seeded, scheme, module):
    variant = {"english": "original", "gpt2": "turbo"}.get(scheme, scheme)
    ours, theirs = TOKENIZERS[scheme](locate(seeded(variant)).others), import_module(f"chatterbox.{module}").punc_norm

    @given(PROSE)
    def check(text):
        assert ours.punctuate(text) == theirs(text)

    check()


@pytest.mark.parametrize("language", LANGUAGES)
def test_multilingual_ids_are_resembles(seeded, language):
    from chatterbox.models.tokenizers import tokenizer as resemble
    from chatterbox.mtl_tts import punc_norm

    table, text = seeded("multilingual") / "Cangjie5_TC.json", IN_EACH_LANGUAGE[language]
    ours = published("multilingual", "multilingual", **{table.name: table})
    file = shared("checkpoints/tokenizers/multilingual/grapheme_mtl_merged_expanded_v1.json")
    with patch.object(resemble, "hf_hub_download", lambda **_: table):
        theirs = resemble.MTLTokenizer(str(file))
    # Their word cutter cannot be had offline, so both sides cut with ours.
    theirs.cangjie_converter.segmenter = type("Cutter", (), {"cut": staticmethod(readings._word_cutter())})
    assert ours.encode(text, language) == [255, *theirs.encode(punc_norm(text), language), 0]
    assert script_warning(text, language) is None


def test_original_and_turbo_ids_are_the_published_ones():
    from transformers import AutoTokenizer

    assert published("english", "original").encode("hello world") == [255, 284, 18, 84, 28, 2, 179, 79, 9, 0]
    ours, theirs = published("gpt2", "turbo"), AutoTokenizer.from_pretrained(shared("checkpoints/tokenizers/turbo"))
    for text in ("Ok [laugh] yes.", "It's [clear throat]naïve, 12,345 [Laugh]!", *IN_EACH_LANGUAGE.values()):
        assert ours.encode(text) == theirs(ours.punctuate(text)).input_ids
    assert len(ours.tags) == 19


@pytest.mark.parametrize(("name", "control_ids"), [("original", {0, 1, 255}), ("turbo", {50256})])
def test_a_typed_control_token_stays_text(seeded, name, control_ids):
    checkpoint = locate(seeded(name))
    ids = TOKENIZERS[checkpoint.variant.text_scheme](checkpoint.others).encode("A [STOP] [START][UNK] <|endoftext|> b")
    assert not control_ids & set(ids[1:-1])


@pytest.mark.parametrize("name", ["de", "DE", "de-DE", "de_at", "German", " gERMAN "])
def test_a_language_by_any_name(name):
    assert language_code(name) == "de"


def test_an_unknown_language_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"Klingon.*ar \(Arabic\).*zh \(Chinese\)"):
        language_code("Klingon")


def test_text_that_would_be_garbled_is_reported():
    assert "Cyrillic" in script_warning(IN_EACH_LANGUAGE["ru"], "de")
    assert "Latin" in script_warning("Good morning", "zh")
    assert "dicta-onnx" in script_warning("הרכבת יוצאת בבוקר", "he")
    assert script_warning("我用 Python 写程序。[laugh]", "zh") is None


@pytest.mark.parametrize(("language", "module"), [("ja", "pykakasi"), ("zh", "rjieba")])
def test_a_missing_extra_gives_the_install_command(seeded, monkeypatch, language, module):
    monkeypatch.setitem(sys.modules, module, None)
    readings._kakasi.cache_clear(), readings._word_cutter.cache_clear()
    with pytest.raises(ValueError, match=f"--extra {language}"):
        TOKENIZERS["multilingual"](locate(seeded("multilingual")).others).encode("明", language)
