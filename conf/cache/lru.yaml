_target_: quietgnn.store.cache.lru.LRU
name: lru
