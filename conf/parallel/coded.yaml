_target_: quietgnn.parallel.minibatch.coded.Coded
name: coded
partitioner: metis
