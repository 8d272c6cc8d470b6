_target_: quietgnn.tasks.classification.Classification
name: classification
