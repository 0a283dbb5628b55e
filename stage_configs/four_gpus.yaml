# One talker feeds three code2wav replicas, since a batched talker costs far less than the flow.
base_config: two_gpus.yaml

stages:
  - stage_id: 0
    max_num_seqs: 256

  - stage_id: 1
    num_replicas: 3
    devices: "1,2,3"
