# @package _global_
# The loss of each layout beside that of one process.
defaults:
  - /study: cagnet_loss

study:
  runs:
    - arms: [Serial]
    - arms: [1D, 1.5D, 2D]
      with: ranks=4
    - arms: [3D]
      with: ranks={cube}
