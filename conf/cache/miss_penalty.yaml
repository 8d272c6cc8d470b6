_target_: quietgnn.store.cache.miss_penalty.MissPenalty
name: miss_penalty
costs: null
prefer: null
