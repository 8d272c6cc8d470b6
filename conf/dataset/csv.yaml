# @package _global_
dataset:
  _target_: quietgnn.datasets.tables.graph.Tables
  name: csv
train:
  epochs: 30
  batch_size: 256
  fanout: [10, 25]
  sparse_lr: 0.01
