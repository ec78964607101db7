#!/usr/bin/env bash
# Builds the rten worker with threads, into $1/threads and, with relaxed SIMD's fused multiply-add, $1/relaxed.
# Atomics need the standard library rebuilt, which stable Rust allows only under RUSTC_BOOTSTRAP. Each build has its own
# target folder, so that its flags do not invalidate the others.
set -euo pipefail
cd "$(dirname "$0")/.."
site=$1

# build NAME FEATURES
build() {
  # LLVM's usual order of instructions keeps more values alive in rten's matrix kernel than x86 has registers for.
  local argument flags="-Ctarget-feature=$2 -Cllvm-args=-pre-RA-sched=source"
  for argument in --shared-memory --import-memory --max-memory=4294967296 \
    --export={__wasm_init_tls,__tls_size,__tls_align,__tls_base,__heap_base}; do
    flags+=" -Clink-arg=$argument"
  done
  RUSTC_BOOTSTRAP=1 RUSTFLAGS=$flags cargo build --locked --release --package workbench-worker \
    --no-default-features --features threads --target wasm32-unknown-unknown --target-dir "target/$1" \
    -Zbuild-std=std,panic_abort
  wasm-bindgen --target web --no-typescript --out-dir "$site/$1" \
    "target/$1/wasm32-unknown-unknown/release/workbench-worker.wasm"
}

build threads +simd128,+atomics,+bulk-memory
build relaxed +simd128,+atomics,+bulk-memory,+relaxed-simd
