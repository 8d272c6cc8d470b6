# @package _global_
# How often an epoch needs each remote row.
defaults:
  - /study: rapidgnn_speed

study:
  runs:
    - arms: [RapidGNN]
