# @package _global_
model:
  _target_: quietgnn.models.hgt.HGT
  name: hgt
  heads: 4
train:
  lr: 0.001  # At the usual 0.01, some seeds diverge.
