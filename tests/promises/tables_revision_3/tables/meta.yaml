class_case: keep
node_data: [{file_name: nodes.csv, loose_ids: true}]
edge_data: [{file_name: edges.csv, weight_field: w, time_field: at}]
