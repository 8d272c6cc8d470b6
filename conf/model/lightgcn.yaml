_target_: quietgnn.models.lightgcn.LightGCN
name: lightgcn
