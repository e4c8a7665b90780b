# MODEL=model.gguf llmdyno tune examples/tune-llama-cpp.yaml
# The flags are those of llama.cpp b9222. Put in your own lengths and SLO, and keep --ctx-size
# above the most SLOTS times a request's tokens.
url: http://127.0.0.1:${PORT:-8080}
command: >
  ${LLAMA_SERVER:-llama-server} --model ${MODEL} --port ${PORT:-8080} --ctx-size 16384 --metrics
  --parallel ${SLOTS} ${SHARING} --batch-size ${BATCH} --ubatch-size ${UBATCH}
  --flash-attn ${FLASH} --cache-type-k ${K_TYPE}

lengths: 512:128
slo: {ttft: 2s, tpot: 50ms}
budget: 30m

# The first value is the one to beat: here, the default. On a CPU, vary --threads too.
vary:
  # Requests that run at once. Fewer decode faster, and the rest queue.
  SLOTS: [4, 8, 16]
  # One cache for all slots, as without --parallel, or an equal part of it for each.
  SHARING: [--kv-unified, --no-kv-unified]
  # Tokens in one step. More favour TTFT, and fewer TPOT.
  BATCH: [2048, 512]
  # Tokens that are computed at once, up to BATCH. More take more memory.
  UBATCH: [512, 128, 256, 1024]
  # auto turns flash attention on where the device has it.
  FLASH: [auto, "off"]
  # q8_0 nearly halves the cache's keys, and may change the answers. The server refuses a quantised
  # --cache-type-v without flash attention, so drop FLASH's "off" before you add that.
  K_TYPE: [f16, q8_0]
