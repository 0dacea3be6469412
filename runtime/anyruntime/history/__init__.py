"""File history: keeping what files were around each call, and putting them back."""
