"""The models of votes behind the verdict, the experts and `score`. They take the topics as given."""
