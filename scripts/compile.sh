# shellcheck shell=bash
# Compiles everything that becomes wasm. Trunk then finds its part done, and only puts the site together.

# Apart from Trunk's, so that neither waits for the other's lock.
THREADS_TARGET=target/threads

compile() { nice -n "${NICENESS:-0}" cargo build --locked --target "$WASM_TARGET" "$@"; }

# compile_threaded NAME [CARGO ARGUMENT…]: the rten worker with threads, which is the CPU engine that gets timed.
compile_threaded() {
  # LLVM's usual order of instructions keeps more values alive in rten's matrix kernel than x86 has registers for.
  local name=$1 argument flags="-Ctarget-feature=+simd128,+atomics,+bulk-memory -Cllvm-args=-pre-RA-sched=source"
  shift
  for argument in --shared-memory --import-memory --max-memory=4294967296 \
    --export={__wasm_init_tls,__tls_size,__tls_align,__tls_base,__heap_base}; do
    flags+=" -Clink-arg=$argument"
  done
  # Atomics need the standard library rebuilt, which stable Rust allows only under RUSTC_BOOTSTRAP.
  RUSTC_BOOTSTRAP=1 RUSTFLAGS=$flags compile --release --package workbench-worker --no-default-features --features threads \
    --target-dir $THREADS_TARGET -Zbuild-std=std,panic_abort -Zbuild-std-features= "$@"
  cp "$THREADS_TARGET/$WASM_TARGET/release/workbench-worker.wasm" "$THREADS_TARGET/$name.wasm"
}

# Once plain, and once with relaxed SIMD's fused multiply-add. Only rten's crates and ours have any use for that, so
# the second build takes the standard library and all else from the first.
compile_threaded_engines() {
  local crate relaxed=(-Zprofile-rustflags)
  while read -r crate; do
    relaxed+=(--config "profile.release.package.$crate.rustflags=['-Ctarget-feature=+relaxed-simd']")
  done < <(sed -nE 's/^name = "((rten|workbench)(-.*)?)"/\1/p' Cargo.lock)
  compile_threaded threads
  compile_threaded relaxed "${relaxed[@]}"
}

# compile_all PROFILE: that of the page and the command. The workers, and so the engines, have only one.
compile_all() {
  local job jobs=() failed=0
  # The builds run side by side, since each has long steps on one core. More compilers than that slow each other.
  local -x CARGO_BUILD_JOBS=${CARGO_BUILD_JOBS:-$((($(getconf _NPROCESSORS_ONLN) + 1) / 2))}
  compile --release --package workbench-worker --bins &
  jobs+=($!)
  # With no --package, as Trunk asks for the page: another choice of packages would give their dependencies other features.
  compile --profile "$1" --bin onnx-workbench --bin workbench-command &
  jobs+=($!)
  # The two shorter builds give way, so that the longest is not left to end alone on one core.
  NICENESS=10 compile_threaded_engines &
  jobs+=($!)
  { need_bindgen && NICENESS=10 compile --release --manifest-path crates/wonnx-worker/Cargo.toml; } &
  jobs+=($!)
  for job in "${jobs[@]}"; do wait "$job" || failed=1; done
  return $failed
}

# assemble PROFILE: dist/, and the command's core.
assemble() {
  local name trunk_profile=()
  [ "$1" = quick ] || trunk_profile=(--release)
  need_trunk
  need_bindgen
  trunk build --locked ${trunk_profile[@]+"${trunk_profile[@]}"}
  add_bindings cli/core command "target/$WASM_TARGET/$1/workbench-command.wasm"
  for name in threads relaxed; do add_bindings "dist/$name" workbench-worker "$THREADS_TARGET/$name.wasm"; done
  node scripts/finish-site.mjs dist
}

# add_bindings FOLDER NAME WASM
add_bindings() { wasm-bindgen --target web --no-typescript --out-dir "$1" --out-name "$2" "$3"; }
