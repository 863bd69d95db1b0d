#!/bin/sh
# A framework upgrade makes filler overwrite a correct negative finding. The gate catches it, and passes the fix.
# Needs `langchain`. It records under AER_HOME, or in a new temporary folder.
set -eu
export AER_HOME="${AER_HOME:-$(mktemp -d)}"
triage="$(dirname "$0")/triage.py"

echo "== Four incidents in production"
python "$triage"
aer pin --agent triage --set incidents >/dev/null

echo "== Replayed on three releases, with no real tool"
for release in current upgraded fixed; do
    aer eval run --pinned incidents --agent "$triage:triage" --config release=$release --variant $release \
        --scorer convergence --quiet
done

echo "== The upgrade must fail the gate"
status=0
aer eval gate incidents --baseline current --candidate upgraded --strict || status=$?
test $status -eq 1

echo "== The fix must pass"
aer eval gate incidents --baseline current --candidate fixed --strict
