_target_: quietgnn.store.cache.vip.VIP
name: vip
