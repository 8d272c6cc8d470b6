# @package _global_
# Stored sums and SIGN beside sampling, on each real graph with its own settings (docs/results.md).
# The graphs of one type get GraphSAGE with fan-out 10,25.
study:
  name: stored_sums
  common: ranks=4 parallel=partitioned train.predict=false train.checkpoint_every=0
  arms:
    Sampled: train.first_layer=sampled
    Stored: train.first_layer=stored
    SIGN: model=sign
  laptop:
    graphs:
      cora: {with: "dataset=cora model=sage train.fanout=[10,25]"}
      citeseer: {with: "dataset=citeseer model=sage train.fanout=[10,25]"}
      pubmed: {with: "dataset=pubmed model=sage train.fanout=[10,25]"}
      amazon_photo: {with: dataset=amazon_photo model=sage}
      twitch: {with: "dataset=csv dataset.path=work/twitch model=sage train.fanout=[10,25]"}
      hgb_acm: {with: dataset=hgb_acm}
      hgb_dblp: {with: dataset=hgb_dblp}
      hgb_imdb: {with: dataset=hgb_imdb}
      wordnet: {with: dataset=wordnet}
  runs:
    - arms: [Sampled, Stored, SIGN]
      with: seed=0,1,2,3,4
