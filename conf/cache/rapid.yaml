_target_: quietgnn.cache.rapid.Rapid
name: rapid
