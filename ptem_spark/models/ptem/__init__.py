"""The popularity-based topical expertise model (Jung, Lee, Lee and Kim, 2020)."""
