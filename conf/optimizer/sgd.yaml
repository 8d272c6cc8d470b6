_target_: torch.optim.SGD
name: sgd
momentum: 0.9
