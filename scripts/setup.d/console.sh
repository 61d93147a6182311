# What drives the browser in the console's tests, and what lints its script.
set -eu
. scripts/prerequisites.sh
need_npm console --ignore-scripts playwright-core@1.66.1 axe-core@4.14.2 eslint@10.17.0 @eslint/js@10.0.1
