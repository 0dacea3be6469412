"""The driver for another maker's agent, whose hooks report each tool call before it runs."""
