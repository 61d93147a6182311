#!/bin/sh
# Installs a real OpenID provider into .tools/oidc. It runs on the Node of agents.sh.
set -eu

packages="oidc-provider@9.16.1"
folder=.tools/oidc

if [ "$(cat "$folder/installed" 2>/dev/null)" = "$packages" ]; then exit 0; fi
mkdir -p "$folder"
npm install --prefix "$folder" --no-save --no-package-lock --no-audit --no-fund --ignore-scripts --loglevel error "$packages"
echo "$packages" > "$folder/installed"
