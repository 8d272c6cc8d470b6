# @package _global_
# The feature bytes of an epoch with stored sums, on a large generated graph (docs/results.md).
study:
  name: stored_social
  common: >-
    ranks=4 parallel=partitioned train.epochs=1 train.evaluate=false train.predict=false
    train.checkpoint_every=0
  arms:
    Sampled: train.first_layer=sampled
    Stored: train.first_layer=stored
  laptop:
    graphs:
      generated: {with: dataset=synthetic_social dataset.scale=1}
  runs:
    - arms: [Sampled, Stored]
      with: seed=0,1,2,3,4
