"""Effects that keep a run going, and tell a reader nothing of what it did."""

UPKEEP = (
    *("kernel.boot", "runtime.get", "module.resolve", "bao.status", "mailbox.drain"),
    *("time.now", "uuid4", "fuel.state", "env.get", "fs.stat", "sh.which", "oauth.refresh"),
    *("tool.list", "mcp.tools", "blob.put", "blob.read", "blob.join", "trace.effects_of"),
    "trace.effect_get",
    *("undo.list", "undo.step", "undo.outcome"),
)
"""The store's trigger `tell` is made from these, so a change takes a new step of its schema."""
