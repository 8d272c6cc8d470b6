# @package _global_
# Validation accuracy by epoch.
defaults:
  - /study: rapidgnn_accuracy

study:
  runs:
    - arms: [On demand, RapidGNN]
