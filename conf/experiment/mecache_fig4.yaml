# @package _global_
# Accuracy against the compression ratio.
defaults:
  - /study: mecache_accuracy

study:
  runs:
    - arms: [No cache, PCA, MR, "Auto, int8 (ours)"]
      with: model=rgcn
      graphs: [SM]
