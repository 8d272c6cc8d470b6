# @package _global_
# Bytes between host and device.
defaults:
  - /study: mecache_speed

study:
  runs:
    - arms: [No cache, Heta, MeCache, QuietGNN]
      with: model=rgat cache.budget={gat} ranks={ranks}
