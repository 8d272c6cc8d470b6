# @package _global_
# Feature bytes, with and without copies and coding.
defaults:
  - /study: coded

study:
  runs:
    - arms: [No copies, "Halo, uncoded", "Halo, coded", "Designed, uncoded", "Designed, coded"]
