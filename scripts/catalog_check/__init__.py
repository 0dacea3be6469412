"""Checks the shipped catalogs against their providers' own descriptions. Nothing is sent."""
