"""What the columns of a Table mean, and the Predictions that they make."""
