# @package _global_
# What local steps cost on the real graphs that have no learned rows (docs/results.md).
# Each has its own model and optimizer, and a batch size that gives an epoch 8 steps.
study:
  name: local_steps
  common: >-
    ranks=4 parallel=partitioned train.fanout=[10,25] train.eval_fanout=[10,25] train.predict=false
    train.batch_size={batch} train.epochs={epochs} train.inference=layerwise train.checkpoint_every=0
  arms:
    Every step: train.sync_every=1
    Every 8 steps: train.sync_every=8
    Unmixed: train.sync_every=8 train.mix_classes=false
  laptop:
    graphs:
      cora: {with: dataset=cora dataset.split=random, batch: 54, epochs: 40}
      citeseer: {with: dataset=citeseer dataset.split=random, batch: 66, epochs: 20}
      pubmed: {with: dataset=pubmed dataset.split=random, batch: 390, epochs: 25}
      amazon_photo: {with: dataset=amazon_photo, batch: 150, epochs: 30}
      twitch: {with: dataset=csv dataset.path=work/twitch, batch: 140, epochs: 5}
  runs:
    - arms: [Every step, Every 8 steps]
      with: seed=0,1,2,3,4
    - arms: [Unmixed]
      with: seed=0,1,2,3,4
      graphs: [amazon_photo]
