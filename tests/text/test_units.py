from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vllm_omni_chatterbox.text.units import UnitSplitter


def units(pieces, clauses=False, language="en"):
    splitter = UnitSplitter(language, clauses=clauses)
    return list(filter(None, [*(unit for piece in pieces for unit in splitter.feed(piece)), splitter.rest()]))


@pytest.mark.parametrize(
    ("cut", "options"),
    [
        ('Hi.| Yes!| Wait...| He said "No way."| Fine, thanks', {}),
        ("Dr. Who paid 3.14 at example.com, e.g. by card.| Good", {}),
        ("Well,| it is 1,000;| no more.| Good", {"clauses": True}),
        ("你好。|好的，谢谢！”|再见", {}),
        ("你好，|谢谢。|再见", {"clauses": True}),
        ("यह घर है।| ठीक", {}),
        ("Am 3. Oktober kommt er.| Gut", {"language": "de"}),
    ],
)
def test_where_it_cuts(cut, options):
    assert units(cut.replace("|", ""), **options) == [unit.strip() for unit in cut.split("|")]


@given(
    st.lists(st.sampled_from(["Hi", "Dr", "3", "sea", " ", "\n", ".", ". ", "!", ", ", '"', "。", "，", "好"])).map(
        "".join
    ),
    st.lists(st.integers(0, 60)),
    st.booleans(),
)
def test_it_loses_nothing_and_cuts_the_same_however_the_text_arrives(text, cuts, clauses):
    pieces = [text[start:end] for start, end in pairwise([0, *sorted(cuts), None])]
    assert units(pieces, clauses) == (whole := units([text], clauses))
    assert "".join("".join(whole).split()) == "".join(text.split())
