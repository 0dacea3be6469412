"""All that a front end may do."""
