# @package _global_
# Chosen on validation sets. docs/performance.md has the measurements.
task:
  negatives: mixed
  num_negatives: 256
  temperature: 0.2
model:
  hidden: 128
  embedding_dim: ${model.hidden}
  edge_inputs: false
train:
  fanout: [40]
