#!/usr/bin/env bash
# Runs when no state was restored, and fails unless there is none: the cache reports its own failures
# as a miss. A tick from nothing would lose firings, and its state would then hide the good one.
set -euo pipefail
source "$GITHUB_ACTION_PATH/caches.sh"

fail() {
  # A call by hand saves nothing, and is the way round a cache that is down.
  if [[ -n $INPUT_ROUTE ]]; then
    echo "::warning title=dispatch::$1, so any pause of the route is ignored"
    exit 0
  fi
  echo "::error title=dispatch::$1, so nothing was called; the next run that restores it catches up$2"
  exit 1
}

unrestored() {
  fail "the state is in the cache as $1, but could not be restored" \
    ". If this goes on, delete that entry, under Actions, Caches"
}

[[ -z $FOUND ]] || unrestored "$FOUND"

# The look-up that filled FOUND may have failed as the restore did.
for prefix in $PREFIXES; do
  key=$(newest "$prefix") || case $? in
    2)
      echo "::warning title=dispatch::cannot confirm that the cache is empty; give the job the permission \`actions: read\`"
      exit 0
      ;;
    *) fail "no state was restored, and GitHub cannot say whether there is any" "" ;;
  esac
  [[ -z $key ]] || unrestored "$key"
done
