# Copy this to .github/workflows/talgate.yaml. Replace OWNER/talgate@COMMIT with talgate's repository, and a release's
# tag or a commit.
name: talgate
on:
  pull_request:
    paths: ["**.yaml", "**.yml", "**.json", "**.env"]
permissions:
  contents: read
  pull-requests: write
# A slow older run must not overwrite a newer run's comment.
concurrency:
  group: talgate-${{ github.event.pull_request.number }}
  cancel-in-progress: true
jobs:
  plan:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 2
          persist-credentials: false
      - uses: OWNER/talgate@COMMIT
        with:
          comment: changes
