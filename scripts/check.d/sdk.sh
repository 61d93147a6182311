# Lints both SDKs, builds their packages, and tests those against the real `assent serve`.
set -eu
[ -n "${ASSENT_BINARY:-}" ] || cargo build -q -p assent-cli
export ASSENT_BINARY="${ASSENT_BINARY:-$(realpath "${CARGO_TARGET_DIR:-target}/debug/assent")}"
tools=$PWD/.tools
# Beneath the installed node_modules, so that a copy of the sources finds them.
scratch=$(mktemp -d "$tools/sdk-node/check.XXXXXX")
trap 'rm -rf "$scratch"' EXIT
cp -r sdk/. "$scratch"

python=$tools/sdk-python/bin/python
"$tools/lint/bin/ruff" check sdk
"$tools/lint/bin/ruff" format --check sdk/python
"$tools/lint/bin/mypy" --strict --python-executable "$python" sdk/python/src sdk/python/examples
"$python" -m pip wheel -q --no-index --no-build-isolation --wheel-dir "$scratch" "$scratch/python"
"$python" -m pip install -q --no-index --target "$scratch/site" "$scratch"/*.whl
PYTHONPATH=$scratch/site "$python" -m pytest -q --tb=short "$scratch/python/tests"

cd "$scratch/typescript"
PATH=$tools/sdk-node/node_modules/.bin:$PATH
npm pack --silent --pack-destination "$scratch"
# Without these, "assent-sdk" can only mean the installed package.
rm -r dist && echo '{"type": "module"}' > package.json
npm install --silent --offline --no-save --no-audit "$scratch"/*.tgz
tsc -p test
eslint src examples test
node --test --test-reporter dot test/*.test.ts
