_target_: quietgnn.cache.degree.Degree
name: degree
