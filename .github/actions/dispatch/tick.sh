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

# In this order, so that one run can resume a route and then retry it.
verbs=()
lists=()
for input in "dismiss=$INPUT_DISMISS" "pause=$INPUT_PAUSE" "resume=$INPUT_RESUME" "retry=$INPUT_RETRY"; do
  if [[ ${input#*=} == *[![:space:]]* ]]; then
    verbs+=("${input%%=*}")
    lists+=("${input#*=}")
  fi
done
if [[ ${#verbs[@]} != 0 && $save == false ]]; then
  echo "::error title=dispatch::${verbs[0]} cannot be combined with route or dry-run"
  exit 2
fi

echo "save=$save" >>"$GITHUB_OUTPUT"
for ((place = 0; place < ${#verbs[@]}; place++)); do
  [[ $place == 0 ]] || "$DISPATCH" "${arguments[@]}"
  arguments=("${verbs[place]}" "--config=$INPUT_CONFIG" --)
  [[ ${lists[place]//[[:space:]]/} != all ]] || continue
  while read -r route; do
    [[ -z $route ]] || arguments+=("$route")
  done <<<"${lists[place]}"
done
exec "$DISPATCH" "${arguments[@]}"
