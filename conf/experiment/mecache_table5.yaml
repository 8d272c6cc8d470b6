# @package _global_
# The Fusion Cache alone.
defaults:
  - /study: mecache_speed

study:
  runs:
    - arms: [No cache, Heta, FC]
      with: model=rgat cache.budget={gat} ranks={pairs}
      graphs: [OM, MAG]
