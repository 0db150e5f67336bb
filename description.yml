# For DuckDB's community extensions. The repository's owner must fill in `maintainers` and `repo`
# before submitting it.
extension:
  name: tensor_trace
  description: SQL on how a mixture-of-experts model uses its weights in llama.cpp, and what to keep in RAM
  version: 0.1.0
  language: Rust
  build: cargo
  license: MIT
  excluded_platforms: "wasm_mvp;wasm_eh;wasm_threads;windows_arm64;windows_amd64_rtools;linux_amd64_musl"
  requires_toolchains: "rust;python3"
  maintainers: []  # GitHub user names

repo:
  github: ""  # owner/name
  ref: ""  # the commit to build

docs:
  hello_world: |
    FROM tt.expert_hotness('tensor_trace.bin') ORDER BY token_share DESC LIMIT 10;
  extended_description: |
    Reads recordings of llama.cpp, tensor traces, imatrices and logs of routing straight from their files.
    `FROM tt.help()` lists every reader, function and macro.
