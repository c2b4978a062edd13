#!/usr/bin/env bash
# tools/test.py under torchrun, with the arguments and variables of MMSeg's script of this name.
set -euo pipefail

if [[ ! ${3:-} =~ ^[1-9][0-9]*$ ]]; then
    echo "usage: $0 CONFIG CHECKPOINT PROCESSES [options of test.py]" >&2
    exit 2
fi
exec "${PYTHON:-python}" -m torch.distributed.run --nproc-per-node="$3" \
    --nnodes="${NNODES:-1}" --node-rank="${NODE_RANK:-0}" \
    --master-addr="${MASTER_ADDR:-127.0.0.1}" --master-port="${PORT:-29500}" \
    "$(dirname "$0")/test.py" "$1" "$2" --launcher pytorch "${@:4}"
