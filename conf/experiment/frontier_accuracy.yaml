# @package _global_
# Bytes against accuracy, for all methods.
defaults:
  - /study: frontier

study:
  runs:
    - arms: [On demand, PCA + fixed cache, RapidGNN, "Halo, coded", QuietGNN, "QuietGNN, PCA + int8"]
      with: seed={seeds}
    - arms: ["QuietGNN, stored sums", "QuietGNN, local steps", "SIGN, another model"]
      with: seed={seeds}
    - arms: [1D, "QuietGNN, full graph"]
      with: seed={seeds}
      graphs: [first, second]
