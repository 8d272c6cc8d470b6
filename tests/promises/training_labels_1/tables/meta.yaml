node_data:
  - file_name: nodes.csv
    label_field: label
edge_data:
  - file_name: edges.csv
