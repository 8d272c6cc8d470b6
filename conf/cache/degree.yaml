_target_: quietgnn.store.cache.degree.Degree
name: degree
