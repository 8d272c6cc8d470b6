# @package _global_
# Measured words beside the closed forms.
defaults:
  - /study: cagnet_speed

study:
  runs:
    - arms: [1D, 1.5D, 2D]
      with: ranks={ranks}
    - arms: [3D]
      with: ranks={cubes}
