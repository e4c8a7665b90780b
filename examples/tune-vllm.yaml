# MODEL=Qwen/Qwen3-8B llmdyno tune examples/tune-vllm.yaml
# The flags are those of vLLM 0.36.0. Put in your own lengths and SLO.
url: http://127.0.0.1:${PORT:-8000}
command: >
  vllm serve ${MODEL} --port ${PORT:-8000} --tensor-parallel-size ${TP:-1}
  --max-num-seqs ${SEQS} --max-num-batched-tokens ${STEP_TOKENS}
  --long-prefill-token-threshold ${PROMPT_CHUNK} --kv-cache-dtype ${KV} --performance-mode ${MODE}
env:
  VLLM_NO_USAGE_STATS: 1

lengths: 2048~1024:256~128
slo: {ttft: 1s, tpot: 30ms}
budget: 2h

# The first value is the one to beat: here, the default on an H100 or H200. SEQS and STEP_TOKENS
# default to 256 and 2048 on an A100 or below 70 GiB, and to 1024 and 16384 from 160 GiB.
# --gpu-memory-utilization is left out, since vLLM sizes its cache from the memory that it measures.
vary:
  # Requests that run at once. Fewer decode faster, and the rest queue.
  SEQS: [1024, 64, 128, 256]
  # Tokens in one step, which must be at least SEQS. More favour TTFT, and fewer TPOT.
  STEP_TOKENS: [8192, 1024, 2048, 4096, 16384]
  # The most of a step that one prompt may take, so that short ones pass it; 0 for no limit.
  PROMPT_CHUNK: [0, 512]
  # fp8 holds twice the tokens of a 16-bit cache, and may change the answers.
  KV: [auto, fp8]
  # interactivity captures finer CUDA graphs for small batches. The third mode, throughput, only
  # doubles the defaults of SEQS and STEP_TOKENS.
  MODE: [balanced, interactivity]
