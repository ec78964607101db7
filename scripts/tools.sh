# shellcheck shell=bash
# Finds or installs the tools that ./dev needs. Everything installed goes under $WORKBENCH_HOME.

export WORKBENCH_HOME=${WORKBENCH_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/onnx-workbench}
WASM_TARGET=wasm32-unknown-unknown
RUST_VERSION=$(sed -n 's/^channel = "\(.*\)"/\1/p' rust-toolchain.toml)
TRUNK_VERSION=0.21.14
BINDGEN_VERSION=$(sed -n 's/^wasm-bindgen = "=\(.*\)"/\1/p' Cargo.toml)

say() { printf '\033[1m==> %s\033[0m\n' "$*" >&2; }
die() { say "$*" && exit 1; }
have() { command -v "$1" >/dev/null 2>&1; }
conda_tool() { command -v micromamba || command -v mamba || command -v conda; }

# Puts a folder of $WORKBENCH_HOME first on the path, if it was installed to the end.
use() { [ -e "$WORKBENCH_HOME/$1/.complete" ] && export PATH="$WORKBENCH_HOME/$1/bin:$PATH"; }
completed() { touch "$WORKBENCH_HOME/$1/.complete" && use "$1"; }

# from_conda FOLDER PACKAGE…
from_conda() {
  local folder=$1 tool
  shift
  tool=$(conda_tool) || return 1
  say "Installing $* from conda-forge into $WORKBENCH_HOME/$folder"
  rm -rf "${WORKBENCH_HOME:?}/$folder"
  "$tool" create --yes --quiet --prefix "$WORKBENCH_HOME/$folder" --override-channels --channel conda-forge "$@" &&
    completed "$folder"
}

# from_cargo FOLDER ARGUMENT…: unoptimised, since these tools run for seconds and take minutes to optimise.
from_cargo() {
  local folder=$1
  shift
  say "Compiling $1 into $WORKBENCH_HOME/$folder (once)"
  CARGO_PROFILE_RELEASE_OPT_LEVEL=0 cargo install --force --root "$WORKBENCH_HOME/$folder" "$@" && completed "$folder"
}

rust_is_complete() {
  local libraries
  [ "$(rustc --version 2>/dev/null | cut -d' ' -f2)" = "$RUST_VERSION" ] && libraries=$(rustc --print sysroot)/lib/rustlib &&
    [ -d "$libraries/$WASM_TARGET" ] && [ -d "$libraries/src/rust/library" ] &&
    cargo clippy --version >/dev/null 2>&1 && cargo fmt --version >/dev/null 2>&1
}

from_rustup() {
  have rustup || return 1
  say "Installing Rust $RUST_VERSION, its wasm target and its library's source with rustup"
  { rustup run "$RUST_VERSION" rustc --version >/dev/null 2>&1 || rustup toolchain install "$RUST_VERSION" --profile minimal; } &&
    rustup target add $WASM_TARGET && rustup component add rust-src clippy rustfmt && rust_is_complete
}

need_rust() {
  rust_is_complete || use "rust-$RUST_VERSION" || from_rustup ||
    from_conda "rust-$RUST_VERSION" "rust=$RUST_VERSION" "rust-std-$WASM_TARGET" rust-src ||
    die "Rust $RUST_VERSION is needed. Install rustup or micromamba."
}

need_trunk() {
  have trunk || use "trunk-$TRUNK_VERSION" || from_conda "trunk-$TRUNK_VERSION" "trunk=$TRUNK_VERSION" ||
    from_cargo "trunk-$TRUNK_VERSION" trunk --version $TRUNK_VERSION --locked
}

need_bindgen() {
  # Its default feature is TLS, for a test runner that is not installed.
  [ "$(wasm-bindgen --version 2>/dev/null)" = "wasm-bindgen $BINDGEN_VERSION" ] || use "wasm-bindgen-$BINDGEN_VERSION" ||
    from_cargo "wasm-bindgen-$BINDGEN_VERSION" wasm-bindgen-cli --version "$BINDGEN_VERSION" --bin wasm-bindgen --no-default-features
}

need_node() {
  { have node && have npm && [ "$(node -p 'parseInt(process.versions.node)')" -ge 20 ]; } || use node ||
    from_conda node 'nodejs>=20' || die "Node.js 20 or later is needed. Install it, or install micromamba."
  node_packages .
}

# node_packages FOLDER: those of its lock file, which are installed again when that changes.
node_packages() {
  cmp -s "$1/package-lock.json" "$1/node_modules/.installed-lock" && return
  say "Installing the Node packages of $1/package.json"
  npm ci --prefix "$1" --no-audit --no-fund --ignore-scripts
  cp "$1/package-lock.json" "$1/node_modules/.installed-lock"
}

# apt_install PACKAGE: only where that needs no password.
apt_install() {
  have apt-get && [ "$(id -u)" -eq 0 ] || return 1
  say "Installing $1 with apt-get"
  apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$1" >/dev/null
}

find_chromium() {
  local candidate
  for candidate in "${CHROMIUM:-}" chromium chromium-browser google-chrome \
    "/Applications/Chromium.app/Contents/MacOS/Chromium" "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome" \
    "$(node -p 'require("playwright-core").chromium.executablePath()')"; do
    # Ubuntu ships a stub that only asks for the snap, so the candidate has to run.
    if have "$candidate" && "$candidate" --version >/dev/null 2>&1; then
      CHROMIUM=$(command -v "$candidate")
      export CHROMIUM
      return
    fi
  done
  return 1
}

need_chromium() {
  need_node
  find_chromium || { apt_install chromium && find_chromium; } ||
    { say "Downloading Playwright's Chromium" && npx playwright-core install chromium && find_chromium; } ||
    die "Chromium is needed. Install it, or set CHROMIUM to its path."
}

# Its one test is skipped where it is absent and cannot be installed.
want_firefox() {
  have firefox-esr || have firefox || apt_install firefox-esr || true
  FIREFOX=${FIREFOX:-$(command -v firefox-esr || command -v firefox || true)}
  export FIREFOX
}

# A second WebGPU, which has shader-f16: a newer Firefox, on Mesa's software Vulkan. Its tests are skipped without it.
want_lavapipe() {
  local folder=$WORKBENCH_HOME/firefox-lavapipe
  # In a subshell, since its libraries' programs are not to be on the path.
  if [ -e "$folder/.complete" ] || { [ "$(uname -sm)" = "Linux x86_64" ] && (from_conda firefox-lavapipe firefox mesa-lavapipe libvulkan-loader); }; then
    export LAVAPIPE=$folder
  fi
}

# Its one test is skipped where it is absent and cannot be installed.
want_webkit() {
  local package
  find_webkit() { have xvfb-run && compgen -G '/usr/lib/*/webkit2gtk-*/MiniBrowser' | head -1; }
  if [ -z "$(find_webkit)" ]; then
    for package in webkit2gtk-driver xvfb xauth; do apt_install $package || break; done
  fi
  WEBKIT=${WEBKIT:-$(find_webkit || true)}
  export WEBKIT
}

# Its tests are skipped where it is absent and cannot be installed.
want_chromedriver() {
  have chromedriver || apt_install chromium-driver || true
  CHROMEDRIVER=${CHROMEDRIVER:-$(command -v chromedriver || true)}
  export CHROMEDRIVER
}

# python_with FOLDER REQUIREMENTS: a virtual environment, which is updated when its requirements change.
python_with() {
  local folder=$WORKBENCH_HOME/$1
  cmp -s "$2" "$folder/.installed-requirements" && return
  say "Installing the Python packages of $2 into $folder"
  { python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' && python3 -m venv "$folder"; } 2>/dev/null ||
    { { use python || from_conda python python=3.12; } && python3 -m venv --clear "$folder"; } ||
    die "Python 3.11 or later, with venv, is needed. Install it, or install micromamba."
  "$folder/bin/python" -m pip install --quiet --requirement "$2"
  cp "$2" "$folder/.installed-requirements"
}

need_python() {
  python_with py-check tests/requirements.txt
  export PYTHON=$WORKBENCH_HOME/py-check/bin/python
}

need_zoo() {
  cmp -s tests/fixtures/make_zoo.py "$WORKBENCH_HOME/zoo/.made-by" && return
  python_with py-zoo tests/fixtures/requirements.txt
  say "Exporting the full-size models into $WORKBENCH_HOME/zoo (about 2.3 GB)"
  "$WORKBENCH_HOME/py-zoo/bin/python" tests/fixtures/make_zoo.py full "$WORKBENCH_HOME/zoo"
  cp tests/fixtures/make_zoo.py "$WORKBENCH_HOME/zoo/.made-by"
}
