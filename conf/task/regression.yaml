# @package _global_
task:
  _target_: quietgnn.tasks.regression.Regression
  name: regression
  l2: 0.1
train:
  epochs: 60
  patience: 12  # On ratings, validation stalls after each node's bias is learned, then improves.
  lr: 0.003
  batch_size: 512
  fanout: [5, 10]
  weight_decay: 0.0
  sparse_lr: 0.01
  # On edges without times, these get the values in src/quietgnn/config/edge_defaults.py.
  open_keys: [train.fanout, train.lr]
