seed: 0
device: cpu
ranks: 2
link: null
scale: laptop
study: null
data_root: /tmp/fixture/data
work_dir: /tmp/fixture/work
run_dir: run
resume: false
init_from: null
dataset:
  _target_: quietgnn.datasets.tables.graph.Tables
  name: csv
  target: null
  split: null
  download: null
  path: /tmp/fixture/tables
task:
  _target_: quietgnn.tasks.classification.Classification
  name: classification
  history: rolling
model:
  _target_: quietgnn.models.sign.SIGN
  name: sign
  hidden: 4
  layers: 2
  dropout: 0.5
  embedding_dim: 64
  learned_rows: auto
  edge_weights: true
  edge_inputs: true
  norm: none
  label_hops: 2
cache:
  _target_: null
  name: none
  budget: auto
  profile_epochs: null
  host_gb_per_second: null
  peer_gb_per_second: null
  write_gb_per_second: null
reduction:
  _target_: null
  name: none
  dtype: float32
parallel:
  _target_: quietgnn.parallel.partitioned.Partitioned
  name: partitioned
  partitioner: block
  pushdown: false
wire:
  _target_: quietgnn.comm.wire.codecs.stock_codec
  name: none
  dense: powersgd
  rank: 1
  factors: auto
  rows: none
optimizer:
  _target_: torch.optim.Adam
  name: adam
scheduler:
  _target_: null
  name: none
train:
  epochs: 1
  batch_size: 4
  fanout:
  - 10
  - 25
  first_layer: sampled
  sync_every: 2
  mix_classes: true
  lr: 0.01
  sparse_lr: 0.01
  weight_decay: 0.0
  clip_norm: null
  patience: null
  steps_per_epoch: null
  prefetch: 2
  sampler: native
  sampler_period: 1
  kernels: auto
  rows_on: auto
  precision: float32
  evaluate: true
  eval_fanout:
  - 10
  - 25
  inference: sampled
  predict: true
  output_format: csv
  metric: auto
  class_weights: auto
  checkpoint_every: 1
  open_keys: []
  timeout_seconds: 1800.0
disk:
  budget: auto
wandb:
  mode: disabled
  project: quietgnn
  entity: null
  group: null
  id: null
tag:
  study: null
  graph: null
  arm: null
  added: null
  experiment: null
  runner: null
format: 2
