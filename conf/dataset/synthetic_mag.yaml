# @package _global_
dataset:
  _target_: quietgnn.datasets.synthetic.MAG
  name: synthetic_mag
  scale: 1
