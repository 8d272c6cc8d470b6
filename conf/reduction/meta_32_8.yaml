_target_: quietgnn.reduction.meta.Meta
name: meta_32_8
level: [32, 8]
