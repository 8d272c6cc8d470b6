_target_: quietgnn.models.rgcn.RGCN
name: rgcn
