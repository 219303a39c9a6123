#!/usr/bin/env bash
# Names the cache entry for the state, and the files that go in it. State in Redis gets none.
set -euo pipefail

fail() {
  echo "::error title=dispatch::$1"
  exit 2
}

digest() {
  shasum --algorithm 256 <<<"$1" | cut -c 1-16
}

command -v jq >/dev/null || fail "the action needs jq; install it on the runner"
export CRON_BASE_URL=${INPUT_BASE_URL:-${CRON_BASE_URL:-}}
# Only dispatch knows what the config and the variables come to. If it objects, it says why.
checked=$("$DISPATCH" check --json "--config=$INPUT_CONFIG" 2>/dev/null) ||
  exec "$DISPATCH" check "--config=$INPUT_CONFIG"
jq --exit-status 'has("state_file")' <<<"$checked" >/dev/null ||
  fail "that version is older than this action; remove the input \`version\`"
origin=$(jq --raw-output .base_url <<<"$checked")
file=$(jq --raw-output '.state_file // ""' <<<"$checked")
[[ -n $file ]] || exit 0

# The cache refuses `..`, and finds an entry only under the paths that it was saved with.
mkdir -p "${file%/*}"
file=$(cd "${file%/*}" && pwd -P)/${file##*/}
file=${file#"$(pwd -P)"/}
[[ $file != *[[:cntrl:]]* ]] || fail "the state's path must be on one line"

# Entries cannot be replaced, so each use saves a new one; a prefix finds the newest.
prefix="dispatch-state-$(digest "$INPUT_CONFIG $GITHUB_JOB $MATRIX $origin $file")-"
# A new base URL starts from this workflow's latest state. Another's may hold an outdated record of it.
latest="dispatch-latest-$(digest "$INPUT_CONFIG $GITHUB_JOB $MATRIX ${GITHUB_WORKFLOW_REF%%@*} $file")-"
use="$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT-$RANDOM$RANDOM"
prefixes=("$prefix" "$latest")
paths=("$file" "$file-wal")
if [[ /$file == */.timewindow/state.db ]]; then
  # Where version 0.1 of the action kept it.
  prefixes+=("dispatch-$(digest "$INPUT_CONFIG $GITHUB_JOB")-")
  paths=("${file%/*}")
fi
{
  printf '%s\n' "key=$prefix$use" "copy=$latest$use"
  printf '%s\n' "prefixes<<//" "${prefixes[@]}" //
  printf '%s\n' "paths<<//" "${paths[@]}" //
} >>"$GITHUB_OUTPUT"
