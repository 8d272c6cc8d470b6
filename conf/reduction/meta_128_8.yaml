_target_: quietgnn.reduction.meta.Meta
name: meta_128_8
level: [128, 8]
