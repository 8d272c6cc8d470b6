_target_: quietgnn.store.cache.rapid.Rapid
name: rapid
