name: talgate plan
description: Shows what a pull request does to a Talos Linux cluster, and fails if a policy denies it.
branding:
  icon: shield
  color: purple

inputs:
  fleet:
    description: The file that lists the clusters. By default, talgate.yaml.
  paths:
    description: In place of a fleet, one cluster's files and folders of upgrades and policies, one on each line.
  facts:
    description: >-
      With paths: a snapshot, Nodes from kubectl, a talconfig.yaml or a topf.yaml. Without it, the live cluster is read.
  live:
    description: >-
      Whether to read each cluster that has a context, on a runner that reaches it. A fork's pull request is planned
      from the facts in Git.
    default: "false"
  max-facts-age:
    description: Facts older than this, such as 48h, make the verdict Unknown.
  var-files:
    description: Files that fill in Flux's variables, one on each line.
  args:
    description: More arguments for `talgate plan`, one on each line, such as --strict or --group=production.
  watch:
    description: >-
      Git pathspecs, one on each line. If the pull request changes none of them, nothing is installed or planned.
  base:
    description: The commit to compare with, or "" for none. By default, the first parent of the pull request's merge commit.
    default: auto
  name:
    description: Tells this plan's comment from others, where a workflow uses the action more than once.
    default: plan
  comment:
    description: >-
      Whether to keep a comment on the pull request: true, false, or changes, which starts one only if the pull request
      changes something or the check fails. The job summary is always written.
    default: "true"
  token:
    description: Fetches the base, and writes the comment if it may write to pull requests.
    default: ${{ github.token }}
  version:
    description: >-
      The release whose binary is downloaded, such as v0.1.0. By default, the tag at which this action is used.
      At a commit or a branch, cargo builds the action's own checkout instead, and the binary is cached.
  binary:
    description: The path of a talgate binary, which is then used in place of a download or a build.

outputs:
  verdict:
    description: Allowed, Waiting, UpToDate, Idle, Denied, Unknown, Invalid for bad inputs, or Skipped by watch.
    value: ${{ steps.plan.outputs.verdict }}
  loosened:
    description: Whether an edit is looser or may be, or the base could not be compared (true or false).
    value: ${{ steps.plan.outputs.loosened }}
  reports:
    description: A folder with plan.json, plan.md, plan.sarif and plan.html.
    value: ${{ steps.plan.outputs.reports }}
  binary:
    description: The talgate that was used, for later steps.
    value: ${{ inputs.binary || steps.install.outputs.binary }}

runs:
  using: composite
  steps:
    - id: prepare
      shell: bash
      env:
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_FACTS: ${{ inputs.facts }}
        INPUT_LIVE: ${{ inputs.live }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_WATCH: ${{ inputs.watch }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_TOKEN: ${{ inputs.token }}
        INPUT_VERSION: ${{ inputs.version }}
        INPUT_BINARY: ${{ inputs.binary }}
        ACTION_REF: ${{ github.action_ref }}
        EVENT_BASE: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha }}
        EVENT_HEAD: ${{ github.event.pull_request.head.sha }}
      run: bash "$GITHUB_ACTION_PATH/action/prepare.sh"
    - id: cache
      if: steps.prepare.outputs.cache-key != ''
      uses: actions/cache/restore@v6
      with:
        path: ${{ runner.temp }}/talgate-built
        key: ${{ steps.prepare.outputs.cache-key }}
    - id: install
      if: steps.prepare.outputs.skipped != 'true' && inputs.binary == ''
      shell: bash
      # Not from the workspace, where a pull request could supply .cargo/config.toml.
      working-directory: ${{ github.action_path }}
      env:
        INPUT_VERSION: ${{ inputs.version }}
        ACTION_REPOSITORY: ${{ github.action_repository }}
        ACTION_REF: ${{ github.action_ref }}
        READS_CLUSTER: ${{ steps.prepare.outputs.reads-cluster }}
        CACHE_HIT: ${{ steps.cache.outputs.cache-hit }}
      run: bash action/install.sh
    # Now, and not after the job, which a denied plan fails.
    - if: steps.prepare.outputs.cache-key != '' && steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v6
      with:
        path: ${{ runner.temp }}/talgate-built
        key: ${{ steps.prepare.outputs.cache-key }}
    - id: plan
      shell: bash
      env:
        INPUT_FLEET: ${{ inputs.fleet }}
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_FACTS: ${{ inputs.facts }}
        INPUT_LIVE: ${{ inputs.live }}
        INPUT_MAX_FACTS_AGE: ${{ inputs.max-facts-age }}
        INPUT_VAR_FILES: ${{ inputs.var-files }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_NAME: ${{ inputs.name }}
        INPUT_COMMENT: ${{ inputs.comment }}
        INPUT_TOKEN: ${{ inputs.token }}
        INPUT_BINARY: ${{ inputs.binary || steps.install.outputs.binary }}
        SKIPPED: ${{ steps.prepare.outputs.skipped }}
        PULL_REQUEST: ${{ github.event.pull_request.number }}
        EVENT_BASE: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha }}
        EVENT_HEAD: ${{ github.event.pull_request.head.sha }}
        HEAD_REPOSITORY: ${{ github.event.pull_request.head.repo.full_name }}
      run: bash "$GITHUB_ACTION_PATH/action/plan.sh"
