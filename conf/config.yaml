# The keys that every job has, with their defaults, are in src/quietgnn/config/schema.py.
# An option may override the groups listed above its own, and the command line wins over all.
defaults:
  - quietgnn_schema
  - quietgnn_hydra
  - _self_
  - optimizer: adam
  - scheduler: none
  - model: rgcn
  - reduction: none
  - dataset: synthetic
  - task: classification
  - optional tuning: ${model}  # A model's settings that win over the dataset's and the task's.
  - parallel: data
  - cache: none
  - wire: none
  - experiment: null

data_root: ${oc.env:QUIETGNN_DATA,data}
wandb:
  mode: ${oc.env:WANDB_MODE,offline}
  project: ${oc.env:WANDB_PROJECT,quietgnn}
  entity: ${oc.env:WANDB_ENTITY,null}
  group: ${oc.env:WANDB_RUN_GROUP,null}
  id: ${oc.env:WANDB_RUN_ID,null}
