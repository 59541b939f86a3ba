#!/usr/bin/env bash
# The GitHub Action: plans once, then writes annotations, the job summary, outputs and the comment.
set -euo pipefail
# shellcheck source=action/common.sh
. "$(dirname "$0")/common.sh"

is_in_base() {
  git cat-file -e "$base:./${1#"$PWD"/}" 2>/dev/null
}

# Whether the path $1 is the repository's, and not something that an earlier step made.
is_committed() {
  is_in_base "$1" || git ls-files --error-unmatch -- "$1" >/dev/null 2>&1
}

# Writes plan.md with the notes as the job summary, and as the comment. Arguments go to comment.sh.
publish() {
  {
    echo "<!-- talgate:$INPUT_NAME -->"
    [[ $INPUT_NAME == plan ]] || printf "**\`%s\`**\n\n" "$INPUT_NAME"
    ((${#notes[@]} == 0)) || printf '%s\n' "${notes[@]}" | sort -u | while read -r note; do printf '> [!WARNING]\n> %s\n\n' "$note"; done
    cat "$reports/plan.md"
  } >"$work/comment.md"
  cat "$work/comment.md" >>"$GITHUB_STEP_SUMMARY"
  if [[ $INPUT_COMMENT != false && -n $PULL_REQUEST ]] && ! bash "$(dirname "$0")/comment.sh" "$work/comment.md" "$@"; then
    echo "::warning title=talgate::The comment could not be written, so the plan is only in the job summary." \
      "It needs the permission pull-requests: write, which a pull request from a fork does not get."
  fi
}

[[ $INPUT_NAME =~ ^[A-Za-z0-9._-]{1,64}$ ]] || fail "The input 'name' takes up to 64 letters, digits, '.', '_' and '-'."
[[ $INPUT_COMMENT =~ ^(true|false|changes)$ ]] || fail "The input 'comment' takes true, false or changes."
[[ $INPUT_LIVE =~ ^(true|false)$ ]] || fail "The input 'live' takes true or false."
paths=() arguments=() notes=()
while IFS= read -r line; do paths+=("$line"); done < <(lines "$INPUT_PATHS")
while IFS= read -r line; do arguments+=(--var-file="$line"); done < <(lines "$INPUT_VAR_FILES")
while IFS= read -r line; do arguments+=("$line"); done < <(lines "$INPUT_ARGS")

work=$(mktemp -d "$RUNNER_TEMP/talgate.XXXXXX")
reports=$work/reports
mkdir "$reports"

if [[ $SKIPPED == true ]]; then
  printf '## 💤 talgate: Skipped\n\nThis pull request changes none of the files that are watched.\n' >"$reports/plan.md"
  printf 'verdict=Skipped\nloosened=false\nreports=%s\n' "$reports" >>"$GITHUB_OUTPUT"
  publish --only-update
  exit
fi

arguments+=(--output=github --report="markdown=$reports/plan.md")
for format in json sarif html; do arguments+=(--report="$format=$reports/plan.$format"); done
[[ -z $INPUT_FLEET ]] || arguments+=(--fleet="$INPUT_FLEET")
[[ -z $INPUT_FACTS ]] || arguments+=(--facts="$INPUT_FACTS")
[[ -z $INPUT_MAX_FACTS_AGE ]] || arguments+=(--max-facts-age="$INPUT_MAX_FACTS_AGE")
if ((${#paths[@]} == 0)); then
  # A fleet of plain paths needs none, and talgate says so if it does.
  if ! command -v kustomize >/dev/null && tools=$("$GITHUB_ACTION_PATH/scripts/tools" kustomize); then
    PATH=$PATH:$tools
  fi
  if [[ -n $PULL_REQUEST && $HEAD_REPOSITORY != "$GITHUB_REPOSITORY" ]]; then
    # A policy can print whatever the runner may read in the cluster.
    export KUBECONFIG=/dev/null
  elif [[ $INPUT_LIVE == true ]]; then
    arguments+=(--live)
  fi
fi

revision=$(base_revision)
if [[ -z $revision ]]; then
  :
elif base=$(obtain "$revision"); then
  arguments+=(--base-ref="$base")
  for path in ${paths[@]+"${paths[@]}"}; do
    is_committed "$path" || notes+=("One of the paths is not in Git, so the base has no copy of it and its edits were not compared.")
  done
  if [[ -n $INPUT_FACTS ]] && is_committed "$INPUT_FACTS" && ! git diff --quiet --no-ext-diff "$base" -- "$INPUT_FACTS" &&
    ! grep -q '^clusterName:' -- "$INPUT_FACTS"; then
    notes+=("The facts differ from the base's copy. Both plans use this branch's, so check that they are true.")
  fi
elif ((${#paths[@]})); then
  notes+=("The base commit could not be fetched, so nothing was compared. Check out with fetch-depth 0.")
else
  # A fleet is planned from the state that its base leads to, so talgate refuses, and says how to fetch it.
  arguments+=(--base-ref="$revision")
fi

status=0
INPUT_TOKEN='' "${INPUT_BINARY:?}" plan "${arguments[@]}" -- ${paths[@]+"${paths[@]}"} >"$work/annotations" 2>"$work/errors" || status=$?

# Errors quote the pull request's files, which must not be able to give the runner commands.
resume=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
printf '::stop-commands::%s\n%s\n::%s::\n' "$resume" "$(cat "$work/errors")" "$resume"
cat "$work/annotations"

if [[ ! -s $reports/plan.md ]]; then
  printf '## ❌ talgate: Invalid\n\ntalgate did not run. The log of the job says why.\n' >"$reports/plan.md"
  ((status)) || status=2
fi
for note in ${notes[@]+"${notes[@]}"}; do echo "::warning title=talgate::$note"; done

verdict=Invalid loosened=true unchanged=false
if [[ -s $reports/plan.json ]]; then
  read -r verdict loosened unchanged < <(jq -r --argjson notes "${#notes[@]}" '
    [if .kind == "FleetReport" then .clusters[].report else . end] as $plans
    | ($notes > 0 or (.removedClusters | length) > 0 or any($plans[]; . == null or .comparison.status == "BaseInvalid"
        or any(.comparison.changes[]?; .direction != "Stricter"))) as $loosened
    | [.verdict, $loosened, ($loosened | not) and all($plans[];
        (.comparison.base.id == .id and .comparison.base.verdict == .verdict and .comparison.changes == []
          and all(.findings[]; .rule != "builtin/stale-facts" and .rule != "builtin/machine-config-drift")))]
    | @tsv' "$reports/plan.json")
fi
printf 'verdict=%s\nloosened=%s\nreports=%s\n' "$verdict" "$loosened" "$reports" >>"$GITHUB_OUTPUT"

if [[ $INPUT_COMMENT == changes && $unchanged == true ]] && ((status == 0)); then
  publish --only-update
else
  publish
fi
exit "$status"
