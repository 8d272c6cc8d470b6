_target_: quietgnn.parallel.partitioned.Partitioned
name: partitioned
partitioner: metis
pushdown: false
