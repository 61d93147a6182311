# Lints the console's script, and drives the real `assent serve` in Chromium.
set -eu
[ -n "${ASSENT_BINARY:-}" ] || cargo build -q -p assent-cli
export ASSENT_BINARY="${ASSENT_BINARY:-$(realpath "${CARGO_TARGET_DIR:-target}/debug/assent")}"
PATH=$PWD/.tools/console/node_modules/.bin:$PATH
eslint --config tests/console/eslint.config.mjs tests/console crates/server/src/console/assets
pg_virtualenv -t node --test --test-reporter spec tests/console/*.test.mjs
