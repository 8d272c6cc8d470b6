_target_: quietgnn.parallel.minibatch.partitioned.Partitioned
name: partitioned
partitioner: metis
