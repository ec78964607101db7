# shellcheck shell=bash
# The rten worker with threads: plain, and with relaxed SIMD's fused multiply-add. These are the engines that get timed.

# Apart from Trunk's, so that neither waits for the other. The two builds share their macros and build scripts.
THREADS_TARGET=target/threads

# compile_threaded NAME FEATURES
compile_threaded() {
  # LLVM's usual order of instructions keeps more values alive in rten's matrix kernel than x86 has registers for.
  local argument flags="-Ctarget-feature=$2 -Cllvm-args=-pre-RA-sched=source"
  for argument in --shared-memory --import-memory --max-memory=4294967296 \
    --export={__wasm_init_tls,__tls_size,__tls_align,__tls_base,__heap_base}; do
    flags+=" -Clink-arg=$argument"
  done
  # Atomics need the standard library rebuilt, which stable Rust allows only under RUSTC_BOOTSTRAP.
  RUSTC_BOOTSTRAP=1 RUSTFLAGS=$flags cargo build --locked --release --package workbench-worker \
    --no-default-features --features threads --target "$WASM_TARGET" --target-dir $THREADS_TARGET \
    -Zbuild-std=std,panic_abort -Zbuild-std-features= &&
    cp "$THREADS_TARGET/$WASM_TARGET/release/workbench-worker.wasm" "$THREADS_TARGET/$1.wasm"
}

compile_threads() {
  compile_threaded threads +simd128,+atomics,+bulk-memory &&
    compile_threaded relaxed +simd128,+atomics,+bulk-memory,+relaxed-simd
}

# add_threads SITE
add_threads() {
  local name
  for name in threads relaxed; do
    wasm-bindgen --target web --no-typescript --out-dir "$1/$name" --out-name workbench-worker "$THREADS_TARGET/$name.wasm"
  done
}
