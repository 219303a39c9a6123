#!/usr/bin/env bash
# Runs `dispatch`. Inputs arrive as variables and leave as single arguments, so none is ever code.
set -euo pipefail

export CRON_SECRET=${INPUT_SECRET:-${CRON_SECRET:-}}
export CRON_BASE_URL=${INPUT_BASE_URL:-${CRON_BASE_URL:-}}

arguments=("--config=$INPUT_CONFIG")
save=true
if [[ -n $INPUT_ROUTE ]]; then
  arguments+=("--route=$INPUT_ROUTE")
  save=false
fi
case $INPUT_DRY_RUN in
  true)
    arguments+=(--dry-run)
    save=false
    ;;
  false | '') ;;
  *)
    echo "::error title=dispatch::dry-run must be true or false"
    exit 2
    ;;
esac

echo "save=$save" >>"$GITHUB_OUTPUT"
exec "$DISPATCH" "${arguments[@]}"
