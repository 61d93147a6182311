# Installs Assent in each documented way, into a scratch folder, and takes the tour there as an ordinary user.
# The arguments choose among cargo, archive and deb.
set -euo pipefail
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
chmod 755 "$scratch"
mkdir "$scratch/examples"
cp -r examples/tour "$scratch/examples"

take_tour() {
    local as_user=()
    [ "$(id -u)" != 0 ] || as_user=(setpriv --reuid=4242 --regid=4242 --clear-groups)
    chmod -R a+rX "$scratch"
    (cd "$scratch" && "${as_user[@]}" env -i PATH=/usr/bin:/bin ASSENT="$1" examples/tour/run) > "$scratch/said" 2>&1 ||
        { cat "$scratch/said"; exit 1; }
}

package_once() {
    [ ! -d "$scratch/dist" ] || return 0
    [ -n "${ASSENT_BINARY:-}" ] || cargo build -q --locked -p assent-cli
    local binary=${ASSENT_BINARY:-$target/debug/assent}
    scripts/package --binary "$binary" --out "$scratch/dist" >/dev/null
    (umask 077 && TZ=Asia/Tokyo scripts/package --binary "$binary" --out "$scratch/again" >/dev/null)
    cmp "$scratch"/{dist,again}/SHA256SUMS
    (cd "$scratch/dist" && sha256sum --quiet --check SHA256SUMS)
}

check_cargo() {
    # A repository of its own holds what is not committed yet too. Its path is fixed, so that builds replace each other.
    local source=$target/assent-install-check
    rm -rf "$source" && mkdir -p "$source"
    git ls-files -zco --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -xC "$source"
    git -C "$source" init -q && git -C "$source" add -A
    git -C "$source" -c user.name=a -c user.email=a@example.com -c commit.gpgsign=false commit -qm Check
    cargo install -q --locked --git "file://$source" assent-cli --debug --target-dir "$target" --root "$scratch/cargo"
    rm -rf "$source" "${CARGO_HOME:-$HOME/.cargo}"/git/{db,checkouts}/assent-install-check-*
    take_tour "$scratch/cargo/bin/assent"
}

check_archive() {
    package_once
    local prefix=$scratch/local
    mkdir "$prefix" && tar -xf "$scratch"/dist/*.tar.gz -C "$prefix" --strip-components=1
    take_tour "$prefix/bin/assent"
    man -M "$prefix/share/man" assent-run > "$scratch/page" && grep -q -e --no-land "$scratch/page"
    grep -q '^ring ' "$prefix/share/doc/assent/THIRD-PARTY-NOTICES"
}

check_deb() {
    package_once
    local root=$scratch/root
    local dpkg=(dpkg --root="$root" --log=/dev/null --force-script-chrootless --force-not-root --force-depends)
    lintian --fail-on error,warning "$scratch"/dist/*.deb
    apt-get install --simulate -qq "$scratch"/dist/*.deb >/dev/null
    mkdir -p "$root"/{var/lib/dpkg,etc/apparmor.d/abi} && touch "$root/etc/apparmor.d/abi/4.0"
    PATH=$PATH:/usr/sbin:/sbin "${dpkg[@]}" --install "$scratch"/dist/*.deb > "$scratch/said" 2>&1 ||
        { cat "$scratch/said"; exit 1; }
    cmp "$root$(readlink "$root/etc/apparmor.d/assent")" packaging/apparmor/assent
    take_tour "$root/usr/bin/assent"

    sed "s|=/usr/bin/|=$root/usr/bin/|" "$root/lib/systemd/system/assent.service" > "$scratch/assent.service"
    # A key that systemd does not know gets only a warning.
    MANPATH=$root/usr/share/man systemd-analyze verify "$scratch/assent.service" 2>&1 | { ! grep assent; }

    PATH=$PATH:/usr/sbin:/sbin "${dpkg[@]}" --purge assent >/dev/null
    find "$root" -name '*assent*' | { ! grep .; }
}

[ $# -gt 0 ] || set -- archive deb cargo
for way; do
    "check_$way"
    echo "Installed from $way, Assent takes the tour."
done
