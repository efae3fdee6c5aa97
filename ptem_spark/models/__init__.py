"""The models. Nothing here imports Spark."""
