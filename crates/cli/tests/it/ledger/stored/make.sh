#!/bin/sh
# Prints an archive of a project and its state, as the given program stores them: make.sh ASSENT > NAME.tar.gz
# Run it as a user with no name. Its keys and tokens guard nothing.
set -eu
top=/tmp/stored
mkdir "$top" "$top/home" "$top/project"
trap 'cd /; chmod -R u+rwX "$top"; rm -rf "$top"' EXIT
program=$1

# In the past, since a clock that goes back voids open requests. The request stays open for ten years.
back=$(($(date +%s) - $(date -d 2025-06-01 +%s)))
assent() {
    env -i PATH=/usr/bin:/bin HOME="$top/home" ASSENT_HOME="$top/state" FAKETIME_DONT_FAKE_MONOTONIC=1 NO_FAKE_STAT=1 \
        faketime -f "-$back" "$program" "$@"
}
holds() { assent run -- sh -c "$1" 2>&1 || [ $? = 75 ]; }

cd "$top/project"
export HOME="$top/home"
printf '[user]\nname = a\nemail = a@example.com\n' > "$HOME/.gitconfig"
printf "[autonomy_boundary]\nmay_write = ['**']\n\n[review]\nexpires = '3650d'\n" > assent.toml
echo old > landed
echo old > held
git init -q --template= -b main && git add -A && git commit -qm base

{
    assent trust
    assent person add reviewer-1 --role reviewer > "$HOME/reviewer-1"
    assent agent add bot > "$HOME/bot"
    assent credential add forge --host forge.example --from-env FORGE_TOKEN --person reviewer-1
    # Enough records for a snapshot.
    for _ in $(seq 25); do assent pause && assent resume; done

    # The token is made inside, so that no command holds it.
    token='echo ghp_$(echo $0 | sha256sum | base64 -w0 | cut -c-36)'
    finding=$(holds "sh -c '$token' one > accepted" | sed -n 's/.*assent accept \([0-9a-f]*\).*/\1/p' | head -1)
    assent accept "$finding"
    assent discard

    assent run -- sh -c 'echo new > landed; git commit -qam landed'
    holds "echo new > held; sh -c '$token' two > questioned"
    assent key > "$HOME/key"
    assent checkpoint > "$HOME/checkpoint"
} >&2

tar -C "$top" --sort=name --owner=0 --group=0 --numeric-owner -c home project state | gzip -9n
