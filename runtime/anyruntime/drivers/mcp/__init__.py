"""The driver for an MCP client: a relay that stands in for its server."""
