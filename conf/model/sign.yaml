_target_: quietgnn.models.sign.SIGN
name: sign
label_hops: 2
