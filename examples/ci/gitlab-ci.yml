# Plans each merge request, and keeps one note on it up to date.
#
# Set these CI/CD variables:
#   TALGATE_REPOSITORY, TALGATE_REVISION  where talgate's source is, and the commit to build
#   TALGATE_TOKEN                         a masked project access token with the api scope; without it, no note
talgate:
  image: rust:1.95
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    CLUSTER: cluster
    FACTS: cluster/facts.json
  cache:
    key: talgate-$TALGATE_REVISION
    paths: [.talgate]
  before_script:
    - apt-get update -qq && apt-get install -y -qq jq
    - cargo install --locked --no-default-features --root .talgate --bin talgate --git "$TALGATE_REPOSITORY" --rev "$TALGATE_REVISION" talgate
    - export PATH="$PWD/.talgate/bin:$PATH"
  script:
    - |
      git fetch --quiet --depth=1 origin "$CI_MERGE_REQUEST_DIFF_BASE_SHA"
      status=0
      talgate plan "$CLUSTER" --facts "$FACTS" --base-ref "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --assume-base \
        --report markdown=plan.md --report html=plan.html || status=$?
    - |
      api() {
        curl --silent --show-error --fail --max-time 60 --header @<(echo "PRIVATE-TOKEN: $TALGATE_TOKEN") "$@"
      }
      note() {
        local marker='<!-- talgate:plan -->' me page=1 found id
        local notes="$CI_API_V4_URL/projects/$CI_MERGE_REQUEST_PROJECT_ID/merge_requests/$CI_MERGE_REQUEST_IID/notes"
        me=$(api "$CI_API_V4_URL/user") || return
        while found=$(api "$notes?per_page=100&page=$page") || return; [ "$found" != '[]' ]; do
          id=$(jq --arg marker "$marker" --argjson me "$me" \
            'map(select(.author.id == $me.id and (.body | startswith($marker)))) | .[0].id // empty' <<<"$found") || return
          [ -z "$id" ] || break
          page=$((page + 1))
        done
        jq --raw-input --slurp --arg marker "$marker" '{body: ($marker + "\n" + .)}' plan.md |
          api --request "$([ -n "${id:-}" ] && echo PUT || echo POST)" --json @- "$notes${id:+/$id}" >/dev/null
      }
      [ -z "${TALGATE_TOKEN:-}" ] || note || echo "The note could not be written. The plan is in this log."
    - exit "$status"
  artifacts:
    when: always
    expose_as: Upgrade plan
    paths: [plan.html]
