# What every deployment shares. Start from cpu.yaml, one_gpu.yaml or two_gpus.yaml.
pipeline: chatterbox_omni
async_chunk: true
model_runner: v1  # the talker's loop builds on it

connectors:
  chunks:
    name: PacedPollingConnector  # shared memory
    extra:
      chatterbox:  # docs/deployment.md explains each
        chunking: true
        first_chunk_tokens: 20  # 0.52 s of audio: some players wait for 0.5 s
        chunk_growth: 2.5
        largest_chunk_tokens: 200
        context_tokens: 25
        crossfade_frames: 8
        watermark: true

stages:
  - stage_id: 0  # talker
    config_format: chatterbox_omni
    skip_tokenizer_init: true
    enable_prefix_caching: true
    enable_chunked_prefill: true
    async_scheduling: false  # with it, a step could make only one token
    output_connectors: {to_stage_1: chunks}
    # Neutral on purpose: a request's own values, and each model's defaults, travel in its prompt.
    default_sampling_params: {temperature: 1.0, max_tokens: 4096}

  - stage_id: 1  # code2wav
    config_format: chatterbox_omni
    skip_tokenizer_init: true
    dtype: float32
    enforce_eager: true
    enable_prefix_caching: false
    async_scheduling: false
    # A stream holds its slot until it ends, and a slot costs next to nothing. The size of a flow
    # solve is bounded by max_batch_frames.
    max_num_seqs: 1024
    max_model_len: 8192
    max_num_batched_tokens: 8192
    input_connectors: {from_stage_0: chunks}
    default_sampling_params: {temperature: 0.0, max_tokens: 4096}
    # vLLM-Omni gives up on a chunk after 10 minutes, which a request can spend queued at a CPU talker.
    env: {VLLM_OMNI_INPUT_WAIT_TIMEOUT_S: "14400"}
