import re
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vllm_omni_chatterbox.text.dialogue import with_dialogue_voice
from vllm_omni_chatterbox.text.script import Segment, VoiceChange, write_script

# Braces show what the second voice says.
CASES = {
    "en": [
        "{“Good morning,”} she said. {“It’s late.”}",
        '{"Good morning,"} she said. {"It\'s the dogs\' turn."} He left.',
        "{‘I don’t like the Joneses’ dog,’} he said, {‘nor goin’ there.’}",
        "{'Yes,'} said Ann's aunt. {'I saw 'im in the '90s.'}",
        "{‘Yes’,} he said, {‘go’.}",
        "{‘He called it ‘big’ and left,’} she said.",
        "{“She said ‘no’ to me,”} he said. {“Then “yes”.”}",
        "'Tis the boys' day, and rock 'n' roll ain't 5' or 12\" tall. They gave 'em hell.",
        "’Twas the sailors’ song.",
        "He began: {“We sailed.}\n\n{“We sank.”} Then he slept.",
        "{‘We went to the Jones’ house.}\n\n{‘It was shut.’} He sighed.",
        "She thought, {‘till then I sing:}\n\n{Tra la.’} She sang.\n\n'Arry left.\n\nMarx' hat stayed.",
        '{"We sailed\nat dawn.}\n\n{We sank."} He slept.',
        '{"We sailed and nobody closed this.}\n\nHe slept. {"Wake up,"} she said.',
        '{"Wait—"} he began—{"stop!"}',
        'The so-called "experts" read “The Times” and said {"no"} to the \'big\' plan.',
        "# “The Storm”\n\n> {“Rain,”} he said.",
        'See <a href="x">this</a>, [that](b "Title, here.") and `"Code."` *{“Go!”*}',
        "— {Come in, }said Stephen. {Sit down.}\n\n— Mark Twain\n\n- A list's item.",
    ],
    "de": [
        "{„Guten Tag“,} sagte er. {„Wie geht’s?“}",
        "{»Hans’ Hut ist ›weg‹«,} rief sie. {»Such ihn!«}",
        "{«Grüezi»,} sagte er.",
        "{„Wir fuhren los.}\n\n{Wir sanken.“} Er schwieg.",
    ],
    "fr": [
        "{« Bonjour, }dit-il, {l’ami. »} Il s’en alla.",
        "— {Où vas-tu ? }demanda Marie.\n— {Peut-on, faut-il le dire ?}\n\nIl sortit.",
        "{« Viens !}\n\n— {Non. »} Elle partit.",
    ],
    "es": [
        "—{Hola }—dijo él—. {¿Qué tal?}\n\nElla —la mayor— calló.",
        "-{Ven aquí }-dijo Ana.",
        "{«Salimos.}\n\n{»Llegamos».} Y calló.",
    ],
    "pt": ["— {Olá }— disse ele. — {Sente-se.}"],
    "ru": ["— {Москва — столица, }— сказал он. — {Да?}", "{«Привет, }— сказал он, — {как дела?»}"],
    "pl": ["{„Dzień dobry”} – powiedział."],
    "sv": ["{”Hej”,} sa han.", "– {Kom hit, }sa hon."],
    "fi": ["{»Hei»,} hän sanoi."],
    "nl": ["'s Ochtends zei hij: {'Mooie auto's.'}"],
    "zh": ["他说：{“你好。”}她问{“谁”。}所谓的“专家”来了。", '他说:{"好。"}她走了。'],
    "ja": ["{「『猫』を読んだ」}と彼は言った。彼女は{「はい」}と答えた。"],
}


def tagged(text, language="en"):
    return next(with_dialogue_voice([text], "b", language))


@pytest.mark.parametrize(
    ("language", "case"), [(key, case) for key, cases in CASES.items() for case in cases], ids=count()
)
def test_speech_by_each_languages_marks(language, case):
    shown = tagged(re.sub("[{}]", "", case), language).replace("[voice:b] ", "{").replace(" [/voice] ", "}")
    assert shown == case.replace(" }", "} ")


def test_a_voice_tag_keeps_its_text_also_in_the_next_chapter():
    texts = ['[voice:a] "One."', '"Two." [/voice] "Three."']
    assert list(with_dialogue_voice(texts, "b", "en")) == [texts[0], '"Two." [/voice] [voice:b] "Three." [/voice] ']


PIECES = [*"“”\"'‘’„«»「」—", " ", " ", " ", ", ", ". ", "\n\n", " Go ", " it’s ", " dit-il ", " [pause] "]


@given(st.lists(st.sampled_from(PIECES), max_size=60).map("".join), st.sampled_from(sorted(CASES)))
def test_no_word_changes_and_the_narrator_comes_back(text, language):
    def words(script):
        return re.findall(r"\w+", " ".join(line.spoken for line in script if isinstance(line, Segment)))

    once = tagged(text, language)
    script = write_script(once, language, voices=True)
    assert words(script) == words(write_script(text, language))
    changes = [line.name for line in script if isinstance(line, VoiceChange)]
    assert changes == ["b", None] * (len(changes) // 2)
