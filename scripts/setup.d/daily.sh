#!/bin/sh
# Installs uv into .tools/uv, for the tests of package managers.
set -eu

package="uv==0.14.1"
folder=.tools/uv

[ "$(cat "$folder/installed" 2>/dev/null)" = "$package" ] && exit
python3 -m pip install --quiet --disable-pip-version-check --upgrade --target "$folder" "$package"
echo "$package" > "$folder/installed"
