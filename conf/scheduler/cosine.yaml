_target_: torch.optim.lr_scheduler.CosineAnnealingLR
name: cosine
T_max: ${train.epochs}
