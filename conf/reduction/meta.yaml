_target_: quietgnn.reduction.meta.Meta
name: meta
level: [128, 8]
