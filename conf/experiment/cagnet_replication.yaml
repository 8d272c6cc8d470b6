# @package _global_
# 1.5D by its replication factor.
defaults:
  - /study: cagnet_speed

study:
  runs:
    - arms: ["1.5D, any c"]
      with: ranks={most}
