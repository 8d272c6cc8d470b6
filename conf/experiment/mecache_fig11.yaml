# @package _global_
# Accuracy against training time.
defaults:
  - /study: mecache_accuracy

study:
  runs:
    - arms: [No cache, MeCache, QuietGNN]
      with: model=rgat
      graphs: [ME]
    - arms: [No cache, MeCache, QuietGNN]
      with: model=rgcn
      graphs: [MAG]
