_target_: quietgnn.reduction.meta.PCA
name: pca
level: [64, 64]
