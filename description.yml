# For DuckDB's community extensions. Before submitting, add `maintainers` and a `repo` section with
# the repository and commit to build.
extension:
  name: tensor_trace
  description: SQL on llama.cpp tensor traces, for expert hotness, heatmaps, caches and disk access
  version: 0.1.0
  language: Rust
  build: cargo
  license: MIT
  excluded_platforms: "wasm_mvp;wasm_eh;wasm_threads;windows_amd64;windows_arm64;windows_amd64_mingw;windows_amd64_rtools;linux_amd64_musl"
  requires_toolchains: "rust;python3"

docs:
  hello_world: |
    FROM tt.expert_hotness('tensor_trace.bin') ORDER BY token_share DESC LIMIT 10;
  extended_description: |
    Reads the per-op traces of llama.cpp straight from their files, with the model's GGUF as a map.
    `FROM tt.help()` lists every reader, function and macro.
