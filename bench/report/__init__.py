"""Charts, the page and the notebook. They show what the analysis found, and compute no statistics."""
