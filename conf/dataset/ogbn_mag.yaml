# @package _global_
dataset:
  _target_: quietgnn.datasets.ogb.MAG
  name: ogbn_mag
  path: ${data_root}/${dataset.name}
