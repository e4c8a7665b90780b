name: llmdyno gate
description: Measures an LLM server against a baseline, and posts the verdict on the pull request.
inputs:
  plan:
    description: The plan file.
    required: true
  baseline:
    description: The baseline file.
    required: true
  out:
    description: The run folder.
    default: perf
  arguments:
    description: More arguments for llmdyno run, one to a line, with no quoting.
    default: ""
  name:
    description: Tells this job's comment from others on the same pull request.
    default: performance
  token:
    description: The token that posts the comment. If it is empty, none is posted.
    default: ${{ github.token }}
  author:
    description: The login that the token posts as. Only that login's comment is updated.
    default: github-actions[bot]
outputs:
  status:
    description: The gate's exit status.
    value: ${{ steps.gate.outputs.status }}
runs:
  using: composite
  # Inputs reach the shell only as variables, so they stay text. The steps are apart so that the
  # server, which inherits llmdyno's environment, does not inherit the token.
  steps:
    - id: gate
      shell: bash
      env:
        GATE_PLAN: ${{ inputs.plan }}
        GATE_BASELINE: ${{ inputs.baseline }}
        GATE_OUT: ${{ inputs.out }}
        GATE_ARGUMENTS: ${{ inputs.arguments }}
      run: exec "$GITHUB_ACTION_PATH/action/gate.sh"
    - if: ${{ !cancelled() }}
      shell: bash
      env:
        GH_TOKEN: ${{ inputs.token }}
        GATE_COMMENT: ${{ steps.gate.outputs.comment }}
        GATE_NAME: ${{ inputs.name }}
        GATE_AUTHOR: ${{ inputs.author }}
        GATE_PULL_REQUEST: ${{ github.event.pull_request.number }}
        GATE_COMMIT: ${{ github.event.pull_request.head.sha || github.sha }}
      run: exec "$GITHUB_ACTION_PATH/action/comment.sh"
