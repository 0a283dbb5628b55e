import unicodedata
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vllm_omni_chatterbox.voices.names import checked_name, match_name

NAMES = ["Mum ❤️", "Mum", "O'Hara", "Zoë Ng", "Us 👩‍👧", "می‌خوان", "Ada 2", "ada.wav", "ada"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("mum ❤", "Mum ❤️"),
        ("MUM", "Mum"),
        ("o’hara.WAV", "O'Hara"),
        ("o´hara", "O'Hara"),
        (" zoe\u0308\N{NO-BREAK SPACE} ng ", "Zoë Ng"),
        ("us 👩👧", "Us 👩‍👧"),
        ("میخوان", "می‌خوان"),
        ("Ａｄａ　２", "Ada 2"),
        ("ada.wav", "ada.wav"),
        ("ada.flac", "ada"),
        ("Zoe Ng", None),
        ("Mum 💙", None),
        ("", None),
    ],
)
def test_a_name_as_people_type_it(typed, meant):
    assert match_name(typed, NAMES) == meant


@given(st.from_regex(r"\w.{0,12}", fullmatch=True))
def test_any_name_that_can_be_saved_is_found_from_what_a_tag_keeps_of_it(typed):
    saved = "Bob"
    with suppress(ValueError):
        saved = checked_name(typed)
    assert match_name(" ".join(unicodedata.normalize("NFD", saved).split()), ["someone else entirely", saved]) == saved
