_target_: torch.optim.lr_scheduler.ReduceLROnPlateau
name: plateau
mode: max
factor: 0.5
patience: 3
