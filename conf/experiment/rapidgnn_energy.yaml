# @package _global_
# Energy, and processor time.
defaults:
  - /study: rapidgnn_speed

study:
  runs:
    - arms: [On demand, RapidGNN, QuietGNN]
