"""Row tables (features, embeddings, optimizer state), their homes, and sparse Adam."""
