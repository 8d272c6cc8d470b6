# @package _global_
# SIGN beside R-GCN on WordNet, with that graph's own settings (docs/results.md).
study:
  name: sign_wordnet
  common: ranks=4 parallel=partitioned train.checkpoint_every=0
  arms:
    R-GCN: model=rgcn
    SIGN: model=sign
    SIGN, sparing: >-
      model=sign model.layers=1 train.sync_every=8 train.mix_classes=false wire=int8
  laptop:
    graphs:
      real: {with: dataset=wordnet}
  runs:
    - arms: [R-GCN, SIGN, "SIGN, sparing"]
      with: seed=0,1,2,3,4
