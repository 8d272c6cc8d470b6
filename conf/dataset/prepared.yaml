# @package _global_
dataset:
  _target_: quietgnn.datasets.prepared.Prepared
  name: prepared
train:
  epochs: 30
  batch_size: 256
  fanout: [10, 25]
  sparse_lr: 0.01
