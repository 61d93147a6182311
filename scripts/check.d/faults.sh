set -eu
export ASSENT=${CARGO_TARGET_DIR:-target}/debug/assent
.tools/lint/bin/mypy --strict tests/faults
scripts/faults points --kills 54 --others 18
scripts/faults clock
scripts/faults soak --actions 1000
