_target_: quietgnn.models.rgat.RGAT
name: rgat
heads: 4
self_term: true
