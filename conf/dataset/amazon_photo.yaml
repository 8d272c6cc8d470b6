# @package _global_
defaults:
  - override /model: gcn

dataset:
  _target_: quietgnn.datasets.published.amazon.AmazonPhoto
  name: amazon_photo
  path: ${data_root}/${dataset.name}
train:
  epochs: 30
  batch_size: 256
  lr: 0.002  # A third of a row's features are ones, and GraphSAGE is unstable at 0.01.
  fanout: [10, 25]
  eval_fanout: [-1]
