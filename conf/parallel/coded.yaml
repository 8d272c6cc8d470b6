_target_: quietgnn.parallel.coded.Coded
name: coded
partitioner: metis
