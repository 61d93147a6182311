# Sourced by the other scripts, from the checkout's root.

# Installs those of the named Debian packages that are missing.
need_packages() {
    local package missing=() sudo=()
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not a Debian system. Make sure that it has the equivalents of: $*" >&2
        return
    fi
    for package; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    [ "$(id -u)" = 0 ] || sudo=(sudo)
    "${sudo[@]}" apt-get update -qq
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

need_rust() {
    PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
    for program in cc curl git python3; do
        command -v "$program" >/dev/null || need_packages build-essential ca-certificates curl git python3
    done
    if ! command -v cargo >/dev/null; then
        curl --proto '=https' -fsS https://sh.rustup.rs | sh -s -- -y --no-modify-path
    fi
}

# The tests run with an empty environment, so they find only a Node in a system folder.
need_node() {
    PATH=/usr/local/bin:/usr/bin:/bin node -e 'process.exitCode = parseInt(process.versions.node) < 26 ? 1 : 0' ||
        { echo "Install Node.js 26 or later into /usr/local or /usr." >&2; exit 1; }
}

# Installs npm packages into a folder of .tools, unless exactly those are there. Options for npm may be among them.
need_npm() {
    local folder=.tools/$1
    shift
    [ "$(cat "$folder/installed" 2>/dev/null)" != "$*" ] || return 0
    rm -rf "$folder" && mkdir -p "$folder"
    npm install --prefix "$folder" --no-save --no-package-lock --no-audit --no-fund --loglevel error "$@"
    echo "$*" > "$folder/installed"
}
