seed: 0
device: cpu
ranks: 3
link: null
scale: laptop
study: null
data_root: /tmp/fixture/data
work_dir: /tmp/fixture/work
run_dir: lookahead
resume: false
dataset:
  _target_: quietgnn.datasets.prepared.Prepared
  name: prepared
  path: /tmp/fixture/work/graphs/own-5917cbd4c835f188
  target: null
  scale: null
  features: null
  classes: null
  split: null
  download: null
  mirror: null
  reverse: null
  encoding: null
  categories: null
model:
  _target_: quietgnn.models.rgcn.RGCN
  name: rgcn
  hidden: 4
  layers: 2
  dropout: 0.5
  embedding_dim: 4
  heads: 4
cache:
  _target_: quietgnn.cache.lookahead.Lookahead
  name: lookahead
  budget: 10%
  profile_epochs: null
  prefer: null
  costs: null
  window: null
  host_gb_per_second: null
  peer_gb_per_second: null
reduction:
  _target_: null
  name: none
  level: null
  ratio: null
  dtype: float32
parallel:
  _target_: quietgnn.parallel.minibatch.partitioned.Partitioned
  name: partitioned
  partitioner: metis
  pushdown: true
  scheme: halo
  coding: true
  halo_cap: null
  replication: null
  sparse: false
  order: cheapest
  normalize: true
  timing: false
train:
  epochs: 2
  batch_size: 4
  fanout:
  - 3
  - 3
  lr: 0.01
  sparse_lr: 0.01
  weight_decay: 0.0
  steps_per_epoch: null
  prefetch: 2
  sampler: native
  evaluate: true
  eval_fanout:
  - 3
  - 3
  predict: true
  metric: auto
  class_weights: auto
  checkpoint_every: 2
  timeout_seconds: 1800.0
wandb:
  mode: offline
  project: quietgnn
  entity: null
tag:
  study: null
  graph: null
  arm: null
