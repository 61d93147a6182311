# Real MCP clients and servers, and the conformance suite.
set -eu
. scripts/prerequisites.sh
need_npm mcp --ignore-scripts \
    @modelcontextprotocol/{conformance@0.2.0-alpha.12,server-everything@2026.8.31,client@2.6.0,server@2.6.0}
