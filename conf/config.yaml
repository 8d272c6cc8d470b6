# Every key, with its default, is in src/quietgnn/config/schema.py.
# A group may override those above it, and what is typed wins over all.
defaults:
  - quietgnn_schema
  - _self_
  - model: rgcn
  - reduction: none
  - dataset: synthetic
  - parallel: data
  - cache: none
  - experiment: null

data_root: ${oc.env:QUIETGNN_DATA,data}
