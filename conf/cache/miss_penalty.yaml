_target_: quietgnn.cache.miss_penalty.MissPenalty
name: miss_penalty
