node_data: [{file_name: nodes.csv}]
edge_data: [{file_name: edges.csv, weight_field: w, time_field: at}]
