# @package _global_
# Sending only the rows that meet a nonzero.
defaults:
  - /study: cagnet_speed

study:
  runs:
    - arms: [1D, "1D sparse, block parts", 1D sparse, QuietGNN]
      with: ranks=4
