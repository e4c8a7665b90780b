#!/usr/bin/env bash
# The second step of action.yml: puts the gate's comment in the job's summary and on the pull
# request, in place of the one that it posted before.
set -euo pipefail

# Any name may be given, so the mark holds its digest, which cannot end the HTML comment.
mark="<!-- llmdyno:$(sha256sum <<<"$GATE_NAME" | cut -c 1-16) -->"
log=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID
[[ -s $GATE_COMMENT ]] || echo '### The benchmark did not run' >"$GATE_COMMENT"
printf '\nFor %s. [Log and report](%s)\n\n%s\n' "$GATE_COMMIT" "$log" "$mark" >>"$GATE_COMMENT"
cat "$GATE_COMMENT" >>"$GITHUB_STEP_SUMMARY"
[[ $GATE_PULL_REQUEST && $GH_TOKEN ]] || exit 0

trap 'echo "llmdyno action: cannot comment; that needs gh, and pull-requests: write" >&2' ERR
export GH_HOST=${GITHUB_SERVER_URL#*://} GH_ENTERPRISE_TOKEN=$GH_TOKEN GATE_MARK=$mark
issues=repos/$GITHUB_REPOSITORY/issues
ours='.[] | select(.user.login == env.GATE_AUTHOR and (.body | contains(env.GATE_MARK))) | .id'
id=$(gh api --paginate "$issues/$GATE_PULL_REQUEST/comments" --jq "$ours" | tail -n 1)
if [[ $id ]]; then
    gh api --silent -X PATCH "$issues/comments/$id" -F "body=@$GATE_COMMENT"
else
    gh api --silent -X POST "$issues/$GATE_PULL_REQUEST/comments" -F "body=@$GATE_COMMENT"
fi
