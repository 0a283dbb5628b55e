# A GPU for each stage, so that neither waits for the other's kernels.
base_config: one_gpu.yaml

stages:
  - stage_id: 0
    gpu_memory_utilization: 0.85
    max_num_seqs: 128

  - stage_id: 1
    devices: "1"
