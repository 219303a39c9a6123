#!/usr/bin/env bash
# Runs when the cache does not show the state that was just saved, and fails unless a second save has worked.
set -euo pipefail
source "$GITHUB_ACTION_PATH/caches.sh"

if ! key=$(newest "$KEY") || [[ -z $key ]]; then
  echo "::error title=dispatch::the state does not seem to be saved, so the next run may repeat this one's calls;" \
    "if this goes on, let the workflow write to the cache, or set \`state\` to a server"
  exit 1
fi
