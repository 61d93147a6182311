# The agents that the tests drive.
set -eu
. scripts/prerequisites.sh
need_npm agents @anthropic-ai/claude-code@2.1.361 @openai/codex@0.182.0 @google/gemini-cli@0.72.0
