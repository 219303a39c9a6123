#!/usr/bin/env bash
# Runs when no state was restored, and fails unless there is none: the cache reports its own failures
# as a miss. A tick from nothing would lose firings, and its state would then hide the good one.
set -euo pipefail

fail() {
  echo "::error title=dispatch::$1, so nothing was called; the next run that restores it catches up$2"
  exit 1
}

unrestored() {
  fail "the state is in the cache as $1, but could not be restored" \
    ". If this goes on, delete that entry, under Actions, Caches"
}

[[ -z $FOUND ]] || unrestored "$FOUND"

# The look-up that filled FOUND may have failed as the restore did. The API is another service.
answer=$(mktemp "$RUNNER_TEMP/caches.XXXXXX")
for prefix in $PREFIXES; do
  status=$(curl --silent --show-error --retry 2 --max-time 10 --output "$answer" --write-out '%{http_code}' \
    --get --data-urlencode "key=$prefix" --data-urlencode "ref=$GITHUB_REF" --header @- \
    "$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/actions/caches" <<<"Authorization: Bearer $GITHUB_TOKEN") || true
  case $status in
    200)
      key=$(jq --raw-output '.actions_caches[0].key // ""' "$answer")
      [[ -z $key ]] || unrestored "$key"
      ;;
    401 | 403 | 404)
      echo "::warning title=dispatch::cannot confirm that the cache is empty; give the job the permission \`actions: read\`"
      exit 0
      ;;
    *) fail "no state was restored, and GitHub cannot say whether there is any" "" ;;
  esac
done
