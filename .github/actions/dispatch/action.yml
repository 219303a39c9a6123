name: dispatch
description: Call the HTTP cron routes that fell due since the last run.

inputs:
  secret:
    description: The bearer token that the routes expect. Defaults to CRON_SECRET in the environment.
  base-url:
    description: The app's origin. Defaults to CRON_BASE_URL in the environment, then to the config.
  config:
    description: The config file.
    default: dispatch.toml
  route:
    description: One listed route to call now, in place of a tick.
  retry:
    description: Routes whose lost firings to call, one a line, or `all`. In place of a tick.
  dismiss:
    description: Routes whose lost firings to accept, one a line. In place of a tick.
  pause:
    description: Routes to pause, one a line, or `all`. In place of a tick.
  resume:
    description: Routes to resume, one a line, or `all`. In place of a tick.
  dry-run:
    description: Set to true to list what is due and call nothing.
    default: "false"
  token:
    description: "Confirms that the cache is empty, and then finds the previous run. Needs `actions: read`."
    default: ${{ github.token }}
  version:
    description: The release to run, such as v0.1.0. Defaults to the action's own.
  sha256:
    description: The archive's expected digest. Defaults to the one that the release lists.

runs:
  using: composite
  steps:
    - name: Install dispatch
      id: install
      shell: bash
      run: exec bash "$GITHUB_ACTION_PATH/install.sh"
      env:
        # Empty when the action is used from the repository that holds it.
        INPUT_REPOSITORY: ${{ github.action_repository }}
        INPUT_VERSION: ${{ inputs.version }}
        INPUT_SHA256: ${{ inputs.sha256 }}

    - name: Name the state
      id: state
      shell: bash
      run: exec bash "$GITHUB_ACTION_PATH/name.sh"
      env:
        DISPATCH: ${{ steps.install.outputs.binary }}
        INPUT_BASE_URL: ${{ inputs.base-url }}
        INPUT_CONFIG: ${{ inputs.config }}
        MATRIX: ${{ toJSON(matrix) }}

    - name: Restore the state
      id: restore
      if: steps.state.outputs.key != ''
      uses: actions/cache/restore@v5
      with:
        path: ${{ steps.state.outputs.paths }}
        key: ${{ steps.state.outputs.key }}
        restore-keys: ${{ steps.state.outputs.prefixes }}

    - name: Look for state that was not restored
      id: lookup
      if: steps.state.outputs.key != '' && steps.restore.outputs.cache-matched-key == ''
      uses: actions/cache/restore@v5
      with:
        path: ${{ steps.state.outputs.paths }}
        key: ${{ steps.state.outputs.key }}
        restore-keys: ${{ steps.state.outputs.prefixes }}
        lookup-only: true

    - name: Confirm that there is none
      if: steps.state.outputs.key != '' && steps.restore.outputs.cache-matched-key == ''
      shell: bash
      run: exec bash "$GITHUB_ACTION_PATH/miss.sh"
      env:
        FOUND: ${{ steps.lookup.outputs.cache-matched-key }}
        GITHUB_TOKEN: ${{ inputs.token }}
        INPUT_ROUTE: ${{ inputs.route }}
        PREFIXES: ${{ steps.state.outputs.prefixes }}

    - name: Call the due routes
      id: tick
      shell: bash
      # `exec`, so that a cancellation's signal reaches dispatch and it records what finished.
      run: exec bash "$GITHUB_ACTION_PATH/tick.sh"
      env:
        DISPATCH: ${{ steps.install.outputs.binary }}
        GITHUB_TOKEN: ${{ inputs.token }}
        INPUT_SECRET: ${{ inputs.secret }}
        INPUT_BASE_URL: ${{ inputs.base-url }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_ROUTE: ${{ inputs.route }}
        INPUT_RETRY: ${{ inputs.retry }}
        INPUT_DISMISS: ${{ inputs.dismiss }}
        INPUT_PAUSE: ${{ inputs.pause }}
        INPUT_RESUME: ${{ inputs.resume }}
        INPUT_DRY_RUN: ${{ inputs.dry-run }}

    # Also after a failure: otherwise one failing route would make the healthy ones repeat.
    - name: Save the state
      if: always() && steps.state.outputs.key != '' && steps.tick.outputs.save == 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ steps.state.outputs.paths }}
        key: ${{ steps.state.outputs.key }}

    - name: Save a copy, in case the base URL changes
      if: always() && steps.state.outputs.key != '' && steps.tick.outputs.save == 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ steps.state.outputs.paths }}
        key: ${{ steps.state.outputs.copy }}

    # A save that fails is only a warning, and has no output.
    - name: Look for the saved state
      id: saved
      if: always() && steps.state.outputs.key != '' && steps.tick.outputs.save == 'true'
      uses: actions/cache/restore@v5
      with:
        path: ${{ steps.state.outputs.paths }}
        key: ${{ steps.state.outputs.key }}
        lookup-only: true

    - name: Save it again
      if: always() && steps.saved.outcome != 'skipped' && steps.saved.outputs.cache-matched-key == ''
      uses: actions/cache/save@v5
      with:
        path: ${{ steps.state.outputs.paths }}
        # The first try may have left its key reserved.
        key: ${{ steps.state.outputs.key }}-again

    - name: Confirm that it is saved
      if: always() && steps.saved.outcome != 'skipped' && steps.saved.outputs.cache-matched-key == ''
      shell: bash
      run: exec bash "$GITHUB_ACTION_PATH/saved.sh"
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        KEY: ${{ steps.state.outputs.key }}
