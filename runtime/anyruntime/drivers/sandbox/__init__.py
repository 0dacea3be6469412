"""Any command, in Linux namespaces whose only way out is the gate."""
