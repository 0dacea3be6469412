"""Judgments: rules, safeguards, and the holds that wait for a person."""
