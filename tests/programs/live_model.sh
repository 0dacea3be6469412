#!/usr/bin/env bash
# One turn against a real local model, then its replay with the server gone. Not part of pytest.
# Needs `anyconsole`, `transformers` and `curl` on PATH; docs/development.md has the setup.
set -euo pipefail

model=${1:-HuggingFaceTB/SmolLM2-135M-Instruct}
port=${PORT:-18730}
ANYCONSOLE_HOME=$(mktemp -d)
export ANYCONSOLE_HOME
log=$ANYCONSOLE_HOME/server.log

transformers serve "$model" --host 127.0.0.1 --port "$port" >"$log" 2>&1 &
server=$!
trap 'kill "$server" 2>/dev/null || true; rm -rf "$ANYCONSOLE_HOME"' EXIT

until curl --silent --fail --noproxy '*' --output /dev/null "http://127.0.0.1:$port/health"; do
    kill -0 "$server" 2>/dev/null || { cat "$log" >&2; exit 1; }
    sleep 1
done

anyconsole chat "What is the capital of France?" --headless \
    --model "compatible:$model" --base-url "http://127.0.0.1:$port/v1"
anyconsole trace stats last

kill "$server"
wait "$server" || true
anyconsole replay last --headless
