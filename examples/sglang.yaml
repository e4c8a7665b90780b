# MODEL=Qwen/Qwen3-8B llmdyno run examples/sglang.yaml
url: http://127.0.0.1:${PORT:-30000}
command: >
  python3 -m sglang.launch_server --model-path ${MODEL} --port ${PORT:-30000}
  --tp-size ${TP:-1} --enable-metrics --enable-cache-report

concurrency: [1, 16, 64]
lengths: 1024:256
repeats: 5
