"""Whole screens. Each lays out widgets, lists its parts, and posts messages to the app."""
