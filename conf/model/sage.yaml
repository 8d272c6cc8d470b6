_target_: quietgnn.models.sage.GraphSAGE
name: sage
