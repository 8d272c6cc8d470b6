# @package _global_
# Remote rows against the cache's size.
defaults:
  - /study: rapidgnn_speed

study:
  name: rapidgnn_budgets
  runs:
    - arms: [RapidGNN, Look-ahead (ours), QuietGNN]
      with: cache.budget={budgets} link=null
    - arms: [On demand]
      with: link=null
