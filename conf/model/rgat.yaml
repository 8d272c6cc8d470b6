_target_: quietgnn.models.rgat.RGAT
name: rgat
