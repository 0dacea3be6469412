"""Who makes the calls. Each driver takes its calls through the one pipeline."""
