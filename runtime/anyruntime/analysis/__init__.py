"""Reading the store: queries, search, comparisons, export and import."""
