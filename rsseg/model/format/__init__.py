"""model.rsseg, the saved model. docs/batches.md describes the format."""
