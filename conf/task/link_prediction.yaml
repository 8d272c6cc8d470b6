# @package _global_
defaults:
  - override /model: lightgcn

task:
  _target_: quietgnn.tasks.links.LinkPrediction
  name: link_prediction
  head: dot
  negatives: uniform
  num_negatives: 128
  temperature: 0.125
model:
  dropout: 0.0
train:
  epochs: 20
  patience: 5
  lr: 0.003
  batch_size: 1024
  fanout: [10, 10]
  weight_decay: 0.0
  sparse_lr: 0.01
