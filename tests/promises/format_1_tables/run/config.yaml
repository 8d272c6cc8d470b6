seed: 0
device: cpu
ranks: 1
link: null
scale: laptop
study: null
data_root: /tmp/fixture/data
work_dir: /tmp/fixture/work
run_dir: run
resume: false
dataset:
  _target_: quietgnn.datasets.tables.graph.Tables
  name: csv
  path: /tmp/fixture/tables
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
  embedding_dim: 64
  heads: 4
cache:
  _target_: null
  name: none
  budget: auto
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
  _target_: quietgnn.parallel.minibatch.data.DataParallel
  name: data
  partitioner: null
  pushdown: false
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
  batch_size: 256
  fanout:
  - 10
  - 25
  lr: 0.01
  sparse_lr: 0.01
  weight_decay: 0.0
  steps_per_epoch: null
  prefetch: 2
  sampler: native
  evaluate: true
  eval_fanout:
  - 10
  - 25
  predict: true
  metric: auto
  class_weights: auto
  checkpoint_every: 0
  timeout_seconds: 1800.0
wandb:
  mode: disabled
  project: quietgnn
  entity: null
tag:
  study: null
  graph: null
  arm: null
