# @package _global_
# The runs behind plots/cache_policies.py.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      cache: none,degree,heta,miss_penalty
      seed: 0,1,2

train:
  epochs: 3
  predict: false
