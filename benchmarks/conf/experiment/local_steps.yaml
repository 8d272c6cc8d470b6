# @package _global_
# What local steps cost on the real graphs that have no learned rows (docs/results.md).
study:
  name: local_steps
  common: >-
    ranks=4 parallel=partitioned model=sage train.fanout=[10,25] train.weight_decay=0
    train.batch_size={batch} train.epochs={epochs} train.eval_fanout=[10,25] train.predict=false
    train.checkpoint_every=0
  arms:
    Every step: train.sync_every=1
    Every 8 steps: train.sync_every=8
    Every 8 steps, unmixed: train.sync_every=8 train.mix_classes=false
  laptop:
    graphs:
      cora: {with: dataset=cora dataset.split=random, batch: 32, epochs: 8}
      citeseer: {with: dataset=citeseer dataset.split=random, batch: 32, epochs: 5}
      pubmed: {with: dataset=pubmed dataset.split=random, batch: 200, epochs: 12}
      amazon_photo: {with: dataset=amazon_photo, batch: 80, epochs: 15}
      twitch: {with: dataset=csv dataset.path=work/twitch, batch: 70, epochs: 3}
  runs:
    - arms: [Every step, Every 8 steps, "Every 8 steps, unmixed"]
      with: seed=0,1,2,3,4
