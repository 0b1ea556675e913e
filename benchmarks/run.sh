#!/usr/bin/env bash
# Every figure of doc/performance.rst. Run peers/install-peers.sh first, and nothing beside it.
set -euo pipefail
cd "$(dirname "$0")"

python peers/run.py --best --chart ../doc/images/speed.png
python peers/point_estimates.py
python peers/first_fit.py
python interfaces.py
python cluster.py
