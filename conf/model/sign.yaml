_target_: quietgnn.models.sign.SIGN
name: sign
