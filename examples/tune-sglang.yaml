# MODEL=Qwen/Qwen3-8B llmdyno tune examples/tune-sglang.yaml
# The flags are those of SGLang 1.0.1. Put in your own lengths and SLO.
url: http://127.0.0.1:${PORT:-30000}
command: >
  sglang serve --model-path ${MODEL} --port ${PORT:-30000} --tp-size ${TP:-1}
  --enable-metrics --enable-cache-report
  --chunked-prefill-size ${CHUNK} --kv-cache-dtype ${KV} --schedule-conservativeness ${CAUTION}
  ${RUNNING} ${MIXED}

lengths: 2048~1024:256~128
slo: {ttft: 1s, tpot: 30ms}
budget: 2h

# The first value is the one to beat: here, the default. An empty one leaves its flag out.
# --mem-fraction-static is left out, since SGLang derives it from CHUNK and the GPU.
vary:
  # Tokens in one prefill. The default is 8192 with 60 to 160 GiB, as on an H100; 16384 with more;
  # 4096 with less; and 2048 below 20 GiB.
  CHUNK: [8192, 1024, 2048, 4096, 16384]
  # Requests that run at once. Fewer decode faster, and the rest queue.
  RUNNING: ["", --max-running-requests=64, --max-running-requests=128]
  # Decodes in the same step as a prefill, so that running requests do not pause for it.
  MIXED: ["", --enable-mixed-chunk]
  # fp8_e4m3 holds twice the tokens of a 16-bit cache, and may change the answers.
  KV: [auto, fp8_e4m3]
  # Less admits more requests to a full cache, at the risk of retracting some.
  CAUTION: [1.0, 0.3, 1.3]
