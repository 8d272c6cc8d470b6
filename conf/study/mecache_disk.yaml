# Cache policies on the one link whose time a machine without a GPU can measure.
# The figure takes the second of three epochs: no policy has profiled it, and one more follows.
# A budget is a share of the rows as they are stored, so int8's are four times as large.
name: mecache_disk
common: train.epochs=3 train.evaluate=false train.checkpoint_every=0 train.inference=sampled
  train.rows_on=host device=cpu cache.profile_epochs=1
arms:
  Plain mapping: disk.budget=100%
  lru: cache=lru disk.budget={budgets}
  degree: cache=degree disk.budget={budgets}
  miss_penalty: cache=miss_penalty disk.budget={budgets}
  rapid: cache=rapid disk.budget={budgets}
  lookahead: cache=lookahead disk.budget={budgets}
  lookahead, int8 rows: cache=lookahead reduction.dtype=int8 disk.budget={narrow_budgets}
laptop:
  common: model.hidden=64 train.batch_size=256 train.fanout=[10,10] train.steps_per_epoch=20
  budgets: 5%,10%,20%
  narrow_budgets: 20%,40%,80%
  graphs:
    ME: {with: dataset=synthetic_igbh dataset.scale=0.02}
paper:
  common: train.batch_size=1024 train.fanout=[10,10] train.steps_per_epoch=200
  graphs:
    ME: {with: dataset=igbh_medium}
tiny:
  common: model.hidden=8 train.batch_size=32 train.fanout=[3,3] train.steps_per_epoch=3
  budgets: 20%
  narrow_budgets: 80%
  graphs:
    ME: {with: dataset=synthetic dataset.scale=0.02}
