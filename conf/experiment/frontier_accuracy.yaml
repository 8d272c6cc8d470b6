# @package _global_
# Bytes against accuracy, for all methods.
defaults:
  - /study: frontier

study:
  runs:
    - arms: [On demand, MeCache, RapidGNN, "Halo, coded", 1D, QuietGNN, "QuietGNN, PCA + int8", "QuietGNN, full graph"]
      with: seed={seeds}
