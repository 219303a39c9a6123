name: dispatch
on:
  schedule: [{ cron: "*/5 * * * *" }]
  workflow_dispatch:
    inputs:
      route: { description: "One route to call now. Leave it empty for a tick." }
      retry: { description: "A route whose lost firings to call, or all." }
      dismiss: { description: "A route whose lost firings to accept." }
      pause: { description: "A route to pause, or all." }
      resume: { description: "A route to resume, or all." }
permissions: { contents: read, actions: read }
concurrency: dispatch
jobs:
  tick:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v6
        with: { persist-credentials: false }
      - uses: {repository}/.github/actions/dispatch@v{version}
        with:
          config: "dispatch.toml"
          secret: ${{ secrets.CRON_SECRET }}
          base-url: ${{ vars.CRON_BASE_URL }}
          route: ${{ inputs.route }}
          retry: ${{ inputs.retry }}
          dismiss: ${{ inputs.dismiss }}
          pause: ${{ inputs.pause }}
          resume: ${{ inputs.resume }}
