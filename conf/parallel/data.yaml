_target_: quietgnn.parallel.data.DataParallel
name: data
