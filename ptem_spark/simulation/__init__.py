"""Forums drawn from the model."""
