# A real OpenID provider.
set -eu
. scripts/prerequisites.sh
need_npm oidc --ignore-scripts oidc-provider@9.17.0
