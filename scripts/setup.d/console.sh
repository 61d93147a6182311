#!/bin/sh
# Installs what drives the browser in the console's tests, and what lints its script, into .tools/console.
set -eu

packages="playwright-core@1.66.1 axe-core@4.14.1 eslint@10.17.0 @eslint/js@10.0.1"
folder=.tools/console

if [ "$(cat "$folder/installed" 2>/dev/null)" = "$packages" ]; then exit 0; fi
mkdir -p "$folder"
# shellcheck disable=SC2086
npm install --prefix "$folder" --no-save --no-package-lock --no-audit --no-fund --ignore-scripts --loglevel error $packages
echo "$packages" > "$folder/installed"
