_target_: hydra_plugins.quietgnn_sweeper.QuietGNNSweeper
max_batch_size: null
params: null
