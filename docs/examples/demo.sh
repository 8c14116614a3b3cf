#!/usr/bin/env bash
# Streams Riffle's own source text on 4 ranks, stops half way, resumes on 3, and compares the two
# parts with one uninterrupted rank. `./dev demo` runs it.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
ln -s "$root" checkout

show() {
    printf '\n$ %s\n' "$*"
    "$@" | grep -E '\.h5: |^(engine|start_position|position|digest|source |The stream)'
}

show riffle pack prose.h5 checkout/README.md checkout/LICENSE 'checkout/docs/*.md'
show riffle pack code.h5 'checkout/runtime/*/*.c' 'checkout/shuffle/*.c' 'checkout/io/*.c'
cat >demo.yaml <<'END'
seq_len: 64
batch: 4
seed: 1234
epochs: 1
sources:
  - {name: prose, path: prose.h5, eos: 10}
  - {name: code, path: code.h5, eos: 10}
END
printf '\n$ cat demo.yaml\n'
cat demo.yaml

show riffle run demo.yaml --dump whole
total=$(wc -l <whole.0.jsonl)
show mpirun -n 4 riffle run demo.yaml --ckpt ckpt --samples $((total / 2)) --dump first
show mpirun -n 3 riffle run demo.yaml --ckpt ckpt --dump second

# Each line begins with {"sample": N, so sorting by the second field restores the stream's order.
sort -k2,2n first.*.jsonl second.*.jsonl | cmp - whole.0.jsonl
printf '\n%d samples on 4 ranks, then %d on 3, are the very stream of %d that one rank gives.\n' \
    "$(cat first.*.jsonl | wc -l)" "$(cat second.*.jsonl | wc -l)" "$total"
