from types import SimpleNamespace

import torch
from hypothesis import given
from hypothesis import strategies as st

from vllm_omni_chatterbox.model.constants import END_OF_SPEECH

SCHEDULES = st.fixed_dictionaries(
    {
        "first_chunk_tokens": st.integers(4, 30),
        "chunk_growth": st.floats(1, 4),
        "largest_chunk_tokens": st.integers(30, 90),
    }
)


def cut(tokens, settings, chunked=True):
    from vllm_omni_chatterbox.stages.talker.chunker import next_chunk

    voice = dict.fromkeys(["flow_tokens", "flow_mel", "xvector"], torch.zeros(1))
    information = {"chunked": chunked, "seed": 1, "token_limit": 1000, **voice}
    manager = SimpleNamespace(request_payload={}, connector=SimpleNamespace(config={"chatterbox": settings}))
    chunks = []
    for count in range(1, len(tokens) + 1):
        request = SimpleNamespace(
            external_req_id="r", additional_information=information, output_token_ids=tokens[:count]
        )
        chunks.append(next_chunk(manager, None, request, is_finished=count == len(tokens)))
    return [chunk for chunk in chunks if chunk is not None]


@given(st.lists(st.integers(0, 6560), min_size=1, max_size=300), st.booleans(), SCHEDULES)
def test_chunks_carry_every_audio_token_once(tokens, stops, schedule):
    chunks = cut(tokens + [END_OF_SPEECH] * stops, schedule)
    assert [token for chunk in chunks for token in chunk.ids.output] == tokens
    assert [chunk.meta.last_chunk for chunk in chunks] == [False] * (len(chunks) - 1) + [True]
    assert [chunk.embed is not None for chunk in chunks] == [True] + [False] * (len(chunks) - 1)
    assert all(len(chunk.ids.output) <= schedule["largest_chunk_tokens"] for chunk in chunks)


def test_chunks_grow_and_a_whole_file_is_one():
    assert [len(chunk.ids.output) for chunk in cut([1] * 600, {})] == [20, 50, 125, 200, 200, 5]
    assert len(cut([1] * 600, {}, chunked=False)) == len(cut([1] * 600, {"chunking": False})) == 1
