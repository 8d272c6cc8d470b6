# @package _global_
# Epoch time by the number of ranks.
defaults:
  - /study: rapidgnn_speed

study:
  runs:
    - arms: [On demand, RapidGNN, QuietGNN]
      with: ranks={ranks}
