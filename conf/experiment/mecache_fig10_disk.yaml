# @package _global_
# A step's measured time and disk bytes against the memory for features.
defaults:
  - /study: mecache_disk

study:
  runs:
    - arms: [Plain mapping, lru, degree, miss_penalty, rapid, lookahead, "lookahead, int8 rows"]
      with: model=rgcn
