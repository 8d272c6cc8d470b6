# @package _global_
# The accuracy of our arms beside DistDGL (docs/results.md). benchmarks.network times the same arms.
study:
  name: beside_distdgl
  common: >-
    ranks=4 parallel=partitioned model=sage train.fanout=[10,25] train.batch_size=1000
    train.lr=0.003 train.weight_decay=0 train.epochs=16 train.inference=sampled train.predict=false
  arms:
    on_demand: train.prefetch=0
    prefetch: ""
    rapid_43: cache=rapid cache.budget=43%
    rapid_86: cache=rapid cache.budget=86%
    lookahead_pushdown: "{best}"
    with_pca_int8: "{best} reduction=pca reduction.dtype=int8"
    lossless_wire: "{best} wire=lossless"
    int4_powersgd: "{best} wire=int4 wire.dense=powersgd"
    all_once: "{once} train.mix_classes=false"
    all_once_mixed: "{once}"
  laptop:
    once: >-
      cache=lookahead cache.budget=100% wire=int4 wire.dense=powersgd train.first_layer=stored
      train.sync_every=8
    best: cache=lookahead cache.budget=5% parallel.pushdown=true
    graphs:
      real: {with: dataset=pubmed dataset.split=full}
  runs:
    - arms:
        [on_demand, prefetch, rapid_43, rapid_86, lookahead_pushdown, with_pca_int8, lossless_wire, int4_powersgd]
      with: seed=0,1,2,3,4
    - arms: [all_once, all_once_mixed]
      with: seed=0,1,2,3,4
