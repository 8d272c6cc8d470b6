_target_: quietgnn.store.cache.lookahead.Lookahead
name: lookahead
window: null
