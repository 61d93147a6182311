# The Python linter and type checker.
set -eu
[ -x .tools/lint/bin/pip ] || python3 -m venv .tools/lint
.tools/lint/bin/pip install -q ruff==0.17.9 mypy==2.5.0
