_target_: quietgnn.parallel.coded.Coded
name: coded
partitioner: metis
scheme: halo
coding: true
replication: null
halo_cap: null
