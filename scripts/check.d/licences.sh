# Every crate in the binary has a licence that lets it be passed on.
set -eu
.tools/lint/bin/mypy --strict packaging/licences.py
python3 -m doctest packaging/licences.py
python3 packaging/licences.py
