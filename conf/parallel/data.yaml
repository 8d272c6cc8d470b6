_target_: quietgnn.parallel.minibatch.data.DataParallel
name: data
