# @package _global_
# Epoch time and its parts, by algorithm and rank count.
defaults:
  - /study: cagnet_speed

study:
  runs:
    - arms: [1D, 1.5D, 2D, QuietGNN]
      with: ranks={ranks}
    - arms: [3D]
      with: ranks={cubes}
