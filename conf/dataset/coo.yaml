# @package _global_
defaults:
  - override /model: gcn

dataset:
  _target_: quietgnn.datasets.coo.EdgeList
  name: coo
train:
  evaluate: false
