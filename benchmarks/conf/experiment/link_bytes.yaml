# @package _global_
# What the caches save in link prediction (docs/performance.md). Read it with benchmarks.tables epochs.
study:
  name: link_bytes
  common: >-
    task=link_prediction model=gcn ranks=4 parallel=partitioned
    train.batch_size=256 train.epochs=2 train.evaluate=false train.predict=false
  arms:
    On demand: cache=none
    rapid: cache=rapid
    lookahead: cache=lookahead
    lookahead with push-down: cache=lookahead parallel.pushdown=true
  laptop:
    graphs:
      real: {with: dataset=pubmed}
  runs:
    - arms: [On demand, rapid, lookahead, lookahead with push-down]
