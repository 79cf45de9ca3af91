"""The MLflow store, and the finished runs in it."""
