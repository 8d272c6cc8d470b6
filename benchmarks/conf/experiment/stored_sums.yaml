# @package _global_
# Stored sums and SIGN beside sampling, on each real graph with its own settings (docs/results.md).
# The citation graphs' own settings sample nothing, so here they take 10 and 25 neighbours.
study:
  name: stored_sums
  common: ranks=4 parallel=partitioned train.predict=false train.checkpoint_every=0
  arms:
    Sampled: train.first_layer=sampled
    Stored: train.first_layer=stored
    SIGN: model=sign train.inference=sampled
  laptop:
    citations: model=sage train.fanout=[10,25] train.epochs=50
    graphs:
      cora: {with: dataset=cora model=sage train.fanout=[10,25] train.epochs=50}
