#!/usr/bin/env bash
# Builds the rten worker with threads into $1/threads. Atomics need the standard library rebuilt, which stable Rust
# allows only under RUSTC_BOOTSTRAP; the separate target folder keeps these flags from invalidating the other builds.
set -euo pipefail
cd "$(dirname "$0")/.."

flags="-Ctarget-feature=+simd128,+atomics,+bulk-memory"
for argument in --shared-memory --import-memory --max-memory=4294967296 \
  --export={__wasm_init_tls,__tls_size,__tls_align,__tls_base,__heap_base}; do
  flags+=" -Clink-arg=$argument"
done
RUSTC_BOOTSTRAP=1 RUSTFLAGS=$flags cargo build --locked --release --package workbench-worker \
  --no-default-features --features threads --target wasm32-unknown-unknown --target-dir target/threads \
  -Zbuild-std=std,panic_abort
wasm-bindgen --target web --no-typescript --remove-name-section --out-dir "$1/threads" \
  target/threads/wasm32-unknown-unknown/release/workbench-worker.wasm
