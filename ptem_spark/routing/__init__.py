"""Who should answer a new question. Needs neither Spark nor numba."""
