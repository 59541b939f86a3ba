name: talgate plan
description: Shows what a pull request does to a Talos Linux cluster, and fails if a policy denies it.
branding:
  icon: shield
  color: purple

inputs:
  paths:
    description: Files and folders of upgrades and policies, one on each line.
    required: true
  facts:
    description: A snapshot, or the output of `kubectl get nodes -o json`. Without it, the live cluster is read.
  max-facts-age:
    description: Facts older than this, such as 48h, make the verdict Unknown.
  var-files:
    description: Files that fill in Flux's variables, one on each line.
  args:
    description: More arguments for `talgate plan`, one on each line, such as --strict or --exclude=archive.
  base:
    description: The commit to compare with, or "" for none. By default, the pull request's base.
    default: ${{ github.event.pull_request.base.sha }}
  name:
    description: Tells this plan's comment from others, where a repository has several clusters.
    default: plan
  comment:
    description: Whether to keep a comment on the pull request. The job summary is always written.
    default: "true"
  token:
    description: Fetches the base, and writes the comment if it may write to pull requests.
    default: ${{ github.token }}
  version:
    description: >-
      The release whose binary is downloaded, such as v0.1.0. By default, the tag at which this action is used.
      At a commit or a branch, cargo builds the action's own checkout instead.
  binary:
    description: The path of a talgate binary, which is then used in place of a download or a build.

outputs:
  verdict:
    description: Allowed, Waiting, UpToDate, Idle, Denied, Unknown, or Invalid for bad inputs.
    value: ${{ steps.plan.outputs.verdict }}
  loosened:
    description: Whether an edit is looser or may be, or the base could not be compared (true or false).
    value: ${{ steps.plan.outputs.loosened }}
  reports:
    description: A folder with plan.json, plan.md, plan.sarif and plan.html.
    value: ${{ steps.plan.outputs.reports }}

runs:
  using: composite
  steps:
    - id: install
      if: inputs.binary == ''
      shell: bash
      # Not from the workspace, where a pull request could supply .cargo/config.toml.
      working-directory: ${{ github.action_path }}
      env:
        INPUT_VERSION: ${{ inputs.version }}
        ACTION_REPOSITORY: ${{ github.action_repository }}
        ACTION_REF: ${{ github.action_ref }}
      run: bash action/install.sh
    - id: plan
      shell: bash
      env:
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_FACTS: ${{ inputs.facts }}
        INPUT_MAX_FACTS_AGE: ${{ inputs.max-facts-age }}
        INPUT_VAR_FILES: ${{ inputs.var-files }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_NAME: ${{ inputs.name }}
        INPUT_COMMENT: ${{ inputs.comment }}
        INPUT_TOKEN: ${{ inputs.token }}
        INPUT_BINARY: ${{ inputs.binary || steps.install.outputs.binary }}
        PULL_REQUEST: ${{ github.event.pull_request.number }}
      run: bash "$GITHUB_ACTION_PATH/action/plan.sh"
