# @package _global_
# The example of CAGNET's authors. Under srun, give each of 4 tasks one GPU.
defaults:
  - override /model: gcn
  - override /dataset: reddit
  - override /parallel: cagnet_15d

ranks: 4
model:
  hidden: 16
  dropout: 0
parallel:
  replication: 2
  order: published
  normalize: true
train:
  epochs: 100
  lr: 0.01
  weight_decay: 0
