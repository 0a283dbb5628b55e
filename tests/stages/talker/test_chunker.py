from types import SimpleNamespace

import torch
from hypothesis import given
from hypothesis import strategies as st

from vllm_omni_chatterbox.model.constants import END_OF_SPEECH
from vllm_omni_chatterbox.stages.talker.chunker import next_chunk


@given(st.lists(st.lists(st.integers(0, 6560), max_size=50), min_size=1, max_size=6), st.booleans())
def test_chunks_carry_every_audio_token_once_and_the_voice_first(parts, stops):
    voice = dict.fromkeys(["flow_tokens", "flow_mel", "xvector"], torch.zeros(1))
    information = {"seed": 1, "token_limit": 1000, "caller_warns": True, **voice}
    manager, chunks = SimpleNamespace(request_payload={}), []
    request = SimpleNamespace(external_req_id="r", additional_information=information, output_token_ids=[])
    for number, part in enumerate(parts, 1):
        request.output_token_ids += part + [END_OF_SPEECH] * (stops and number == len(parts))
        chunks.append(next_chunk(manager, None, request, is_finished=number == len(parts)))
    assert [chunk.ids.output for chunk in chunks] == parts
    assert [chunk.meta.num_processed_tokens for chunk in chunks] == [
        sum(map(len, parts[:n])) for n in range(len(parts))
    ]
    assert [chunk.meta.last_chunk for chunk in chunks] == [False] * (len(chunks) - 1) + [True]
    assert [chunk.embed is not None for chunk in chunks] == [True] + [False] * (len(chunks) - 1)
