"""What screens are composed of: each part is a group of keys and what they do."""
