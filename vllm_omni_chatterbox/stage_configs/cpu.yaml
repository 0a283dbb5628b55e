# Both stages on the CPU, in float32.
base_config: base.yaml

stages:
  - stage_id: 0
    devices: "0"  # on a CPU, only a slot: stages in different slots start in parallel
    dtype: float32
    enforce_eager: true  # torch.compile would need a C++ compiler
    async_scheduling: false
    block_size: 32  # only whole blocks of a voice's prefix are shared
    kv_cache_memory_bytes: 1610612736  # a ceiling; the Original model takes 0.5 MB a token
    max_num_seqs: 8
    max_model_len: 3072
    max_num_batched_tokens: 1024
    env: {OMP_WAIT_POLICY: PASSIVE}  # the stages share the cores, so idle threads must not spin

  - stage_id: 1
    devices: "1"
    kv_cache_memory_bytes: 16777216  # it has no cache, but would otherwise ask for a share of all memory
    env: {OMP_WAIT_POLICY: PASSIVE}
