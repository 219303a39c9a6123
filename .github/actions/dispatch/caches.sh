# Asking GitHub's API about the cache. It is another service, so it may answer when the cache does not.

# Prints the newest key that starts with $1, if any. Returns 2 if the job may not ask, and 1 on any other failure.
newest() {
  local answer status
  answer=$(mktemp "$RUNNER_TEMP/caches.XXXXXX")
  status=$(curl --silent --show-error --retry 2 --max-time 10 --output "$answer" --write-out '%{http_code}' \
    --get --data-urlencode "key=$1" --data-urlencode "ref=$GITHUB_REF" --header @- \
    "$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/actions/caches" <<<"Authorization: Bearer $GITHUB_TOKEN") || true
  case $status in
    200) jq --raw-output '.actions_caches[0].key // ""' "$answer" || return 1 ;;
    # A rate limit is a 403 too, and its body says so.
    401 | 403 | 404) grep --quiet 'rate limit' "$answer" && return 1 || return 2 ;;
    *) return 1 ;;
  esac
}
