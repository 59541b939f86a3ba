#!/usr/bin/env bash
# Usage: comment.sh FILE [--only-update]
# Makes FILE the one comment of ours on the pull request that starts with the same line.
set -euo pipefail

file=$1
marker=$(head -n 1 "$file")
issues=repos/$GITHUB_REPOSITORY/issues

# The token goes through a pipe, since other processes can read arguments.
api() {
  local method=$1 path=$2
  shift 2
  curl --silent --show-error --fail --max-time 60 --request "$method" \
    --header @<(printf 'Authorization: Bearer %s\n' "$INPUT_TOKEN") \
    --header 'Accept: application/vnd.github+json' --header 'Content-Type: application/json' \
    "$@" "$GITHUB_API_URL/$path"
}

send() {
  jq --raw-input --slurp '{body: .}' "$file" | api "$@" --data-binary @- >/dev/null
}

# Anyone can write the marker, and could edit the plan in their own comment afterwards. So the author must be us.
# Only a person's token can ask who it is; any other comments as a bot.
login=$(api GET user 2>/dev/null | jq -r .login) || login=

for ((page = 1; ; page++)); do
  comments=$(api GET "$issues/$PULL_REQUEST/comments?per_page=100&page=$page" --retry 2)
  id=$(jq --arg marker "$marker" --arg login "$login" '
    map(select((if $login == "" then .user.type == "Bot" else .user.login == $login end)
      and (.body // "" | startswith($marker)))) | .[0].id // empty' <<<"$comments")
  if [[ -n $id ]]; then
    send PATCH "$issues/comments/$id"
    exit
  fi
  (($(jq length <<<"$comments") == 100)) || break
done
[[ ${2:-} == --only-update ]] || send POST "$issues/$PULL_REQUEST/comments"
