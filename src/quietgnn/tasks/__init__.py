"""What is learned: the seeds, the loss, the metrics and the format of predictions."""
