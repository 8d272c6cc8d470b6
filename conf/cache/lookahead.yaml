_target_: quietgnn.cache.lookahead.Lookahead
name: lookahead
