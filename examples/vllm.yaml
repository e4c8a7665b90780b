# MODEL=Qwen/Qwen3-8B llmdyno run examples/vllm.yaml
url: http://127.0.0.1:${PORT:-8000}
command: vllm serve ${MODEL} --port ${PORT:-8000} --tensor-parallel-size ${TP:-1}
env:
  VLLM_NO_USAGE_STATS: 1
repeats: 5

cases:
  chat:
    concurrency: [1, 16, 64]
    lengths: 1024:256
  long-prompts:
    concurrency: [1, 8]
    lengths: 8192:128
    gate: [throughput, ttft]
