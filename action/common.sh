#!/usr/bin/env bash
# What the steps of the GitHub Action share. Inputs arrive in the environment, and are only ever used as quoted arguments.

fail() {
  echo "::error title=talgate::$1"
  exit 2
}

# Prints the lines of $1 that are not blank, trimmed.
lines() {
  sed -e 's/^[[:space:]]*//' -e 's/[[:space:]]*$//' -e '/^$/d' <<<"$1"
}

is_release() {
  [[ $1 =~ ^v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$ ]]
}

# Prints the revision to compare with, or nothing. The event's base can be older than the commit that was merged into,
# and the pull request would then seem to make all the changes between the two.
base_revision() {
  local parents
  if [[ $INPUT_BASE != auto ]]; then
    echo "$INPUT_BASE"
  elif [[ -n $EVENT_BASE ]]; then
    # A shallow clone hides a commit's parents, except in its text.
    read -ra parents <<<"$(git cat-file commit HEAD | sed -n '/^$/q; s/^parent //p' | tr '\n' ' ')"
    if ((${#parents[@]} == 2)) && [[ ${parents[1]} == "$EVENT_HEAD" ]]; then
      echo "${parents[0]}"
    else
      git merge-base HEAD "$EVENT_BASE" 2>/dev/null || echo "$EVENT_BASE"
    fi
  fi
}

# Prints the commit of the revision $1, which is fetched if need be. The checkout may have kept no credentials, so the
# token is offered, to GitHub alone and in place of any that it kept.
obtain() {
  local key=http.$GITHUB_SERVER_URL/.extraheader basic depth=()
  git rev-parse --quiet --verify --end-of-options "$1^{commit}" && return
  # A runner that keeps a whole clone between jobs must not find it cut short.
  [[ $(git rev-parse --is-shallow-repository) == false ]] || depth=(--depth=1)
  basic=$(printf 'x-access-token:%s' "$INPUT_TOKEN" | base64 | tr -d '\n')
  GIT_TERMINAL_PROMPT=0 GIT_CONFIG_COUNT=2 GIT_CONFIG_KEY_0=$key GIT_CONFIG_VALUE_0='' \
    GIT_CONFIG_KEY_1=$key GIT_CONFIG_VALUE_1="Authorization: Basic $basic" \
    git fetch --quiet --no-tags ${depth[@]+"${depth[@]}"} --end-of-options origin "$1" &&
    git rev-parse --verify 'FETCH_HEAD^{commit}'
}
