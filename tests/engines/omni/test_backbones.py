import pytest


def test_a_backend_that_would_misread_the_branches_is_refused():
    from vllm.v1.attention.backends.flash_attn import FlashAttentionBackend

    from vllm_omni_chatterbox.engines.omni.talker.backbones import check_backend

    check_backend(FlashAttentionBackend.get_name())
    with pytest.raises(ValueError, match="FLASH_ATTN"):
        check_backend("TRITON_ATTN")
