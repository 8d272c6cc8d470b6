_target_: quietgnn.reduction.auto.Auto
name: auto
ratio: null
max_loss: null
