# For the Twitch files of Rozemberczki et al. (2019): edges.csv, target.csv and features.csv.
node_data:
  - file_name: target.csv
    label_field: target
    feature_file: features.csv
edge_data:
  - file_name: edges.csv
