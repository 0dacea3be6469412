"""The widgets that screens are drawn with."""
