_target_: quietgnn.models.gcn.GCN
name: gcn
