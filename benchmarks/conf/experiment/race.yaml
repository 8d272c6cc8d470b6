# @package _global_
# Time to accuracy beside DistDGL and PyG (docs/performance.md), which benchmarks.race measures.
study:
  name: race
  common: >-
    ranks=4 parallel=partitioned model=sage train.fanout=[10,25] train.eval_fanout=[10,25]
    train.lr=0.01 train.weight_decay=0 train.epochs={epochs} train.batch_size={batch}
    train.inference=sampled train.predict=false train.checkpoint_every=0
  arms:
    DistDGL: tag.runner=distdgl train.prefetch=0
    DistDGL, with samplers: tag.runner=distdgl
    PyG, all rows on each rank: tag.runner=pyg
    On demand: train.prefetch=0
    Look-ahead and push-down: "{cached}"
    and 4-bit rows: "{cached} wire=int4"
    and stored sums: "{cached} wire=int4 train.first_layer=stored"
    and local steps: "{cached} wire=int4 train.first_layer=stored train.sync_every=8"
    Ours, all rows on each rank: parallel=data wire=int8 train.first_layer=stored train.sync_every=8
    SIGN, another model: model=sign wire=int8 train.sync_every=8
  laptop:
    cached: cache=lookahead cache.budget=25% parallel.pushdown=true
    graphs:
      pubmed: {with: dataset=pubmed dataset.split=full, batch: 1000, epochs: 10}
      cora: {with: dataset=cora dataset.split=random, batch: 128, epochs: 12}
      citeseer: {with: dataset=citeseer dataset.split=random, batch: 128, epochs: 8}
      amazon_photo: {with: dataset=amazon_photo train.lr=0.002, batch: 150, epochs: 8}
      twitch: {with: dataset=csv dataset.name=twitch dataset.path=work/twitch, batch: 140, epochs: 5}
  runs:
    - arms:
        - DistDGL
        - DistDGL, with samplers
        - PyG, all rows on each rank
        - On demand
        - Look-ahead and push-down
        - and 4-bit rows
        - and stored sums
        - and local steps
        - Ours, all rows on each rank
        - SIGN, another model
      with: seed=0,1,2,3,4
