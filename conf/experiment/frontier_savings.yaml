# @package _global_
# Bytes and accuracy, as each of our savings is added.
defaults:
  - /study: frontier_savings

study:
  runs:
    - arms: [On demand, With look-ahead and push-down, "and 4-bit rows, 8-bit gradients", and reduced features, and PowerSGD]
      with: seed={seeds}
