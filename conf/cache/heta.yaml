_target_: quietgnn.cache.heta.Heta
name: heta
