# All methods but SIGN train one model on 4 ranks: an R-GCN on the typed graph, and else a GCN.
# Only there can a full-graph method run. Its epoch is one update, so it gets as many as the others
# take updates.
name: frontier
common: ranks=4 model=gcn model.hidden=64 train.fanout=[10,25] train.eval_fanout=[-1]
  train.lr=0.05 train.weight_decay=0 train.predict=false train.checkpoint_every=0 cache.budget=5%
  train.batch_size={batch} train.epochs={epochs} train.inference=sampled train.rows_on=host
arms:
  On demand: parallel=partitioned parallel.partitioner=metis train.prefetch=0
  PCA + fixed cache: parallel=partitioned parallel.partitioner=metis train.prefetch=0 cache=miss_penalty cache.costs=published reduction=meta reduction.level={level}
  RapidGNN: parallel=partitioned parallel.partitioner=metis cache=rapid
  Halo, coded: parallel=coded parallel.partitioner=metis train.prefetch=0
  1D: parallel=cagnet_1d parallel.order=published train.epochs={updates}
  QuietGNN: parallel=partitioned parallel.partitioner=metis cache=lookahead parallel.pushdown=true
  QuietGNN, PCA + int8: parallel=partitioned parallel.partitioner=metis cache=lookahead parallel.pushdown=true reduction=pca reduction.level={pca} reduction.dtype=int8
  QuietGNN, stored sums: parallel=partitioned parallel.partitioner=metis cache=lookahead parallel.pushdown=true train.first_layer=stored
  QuietGNN, local steps: parallel=partitioned parallel.partitioner=metis cache=lookahead parallel.pushdown=true train.sync_every=8
  SIGN, another model: parallel=partitioned parallel.partitioner=metis model=sign train.lr=0.01
  QuietGNN, full graph: parallel=cagnet_1d parallel.sparse=true train.epochs={updates}
laptop:
  links: 100mbit,1gbit,10gbit
  seeds: 0,1,2,3,4
  level: "[128,8]"
  pca: "[64,64]"
  graphs:
    typed: {with: "dataset=wordnet model=rgcn train.lr=0.01 train.eval_fanout=[10,25]", batch: 1024, epochs: 3}
    first: {with: dataset=cora dataset.split=random, batch: 128, epochs: 15, updates: 60}
    second: {with: dataset=pubmed dataset.split=random, batch: 512, epochs: 8, updates: 48}
paper:
  graphs:
    first: {with: dataset=reddit, batch: 1000, epochs: 15, updates: 600}
    second: {with: dataset=ogbn_arxiv, batch: 1000, epochs: 20, updates: 480}
tiny:
  links: 1gbit
  seeds: 0
  level: "[32,8]"
  pca: "[16,16]"
  graphs:
    first: {with: dataset=synthetic_social dataset.scale=0.0005, batch: 128, epochs: 2, updates: 2}
