"""Tables of rows behind `plan` and `fetch`: their homes, the caches around them, and learning."""
