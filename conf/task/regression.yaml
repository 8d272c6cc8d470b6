# @package _global_
task:
  _target_: quietgnn.tasks.regression.Regression
  name: regression
  l2: 0.1
train:
  epochs: 60
  patience: 12  # Validation stalls between learning the biases and the tastes.
  lr: 0.003
  batch_size: 512
  fanout: [5, 10]
  weight_decay: 0.0
  sparse_lr: 0.01
