# The talker on one machine and code2wav on others, with chunks passing through a Mooncake store.
# docs/deployment.md has the commands.
base_config: one_gpu.yaml

connectors:
  chunks:
    name: MooncakeChunkConnector
    extra:
      host: ${oc.env:THIS_HOST,127.0.0.1}
      master: ${oc.env:MOONCAKE_HOST,127.0.0.1}:50051
      metadata_server: P2PHANDSHAKE  # Mooncake's HTTP one listens on every address, whatever it is told
      proto: tcp

stages:
  - stage_id: 0
    gpu_memory_utilization: 0.85
    max_num_seqs: 128
