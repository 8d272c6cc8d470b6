# @package _global_
# What Meta Reduction and the Fusion Cache each add.
defaults:
  - /study: mecache_speed

study:
  runs:
    - arms: [No cache, MR, MeCache, QuietGNN]
      with: model=rgcn ranks={most}
      graphs: [ME, MAG]
