# @package _global_
# The analytical models beside the ledger.
defaults:
  - /study: coded

study:
  runs:
    - arms: ["Halo, coded", "Designed, coded"]
      with: parallel.partitioner={partitioners}
