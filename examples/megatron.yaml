# Three of Megatron-LM's performance tests, launched by llmdyno and held against its own baselines.
#   MEGATRON=~/Megatron-LM CHECKPOINT_LOAD_PATH=/checkpoints llmdyno run examples/megatron.yaml
url: http://127.0.0.1:${PORT:-5000}
command:
  - bash
  - -c
  - >
    cd "$MEGATRON" && exec python -m torch.distributed.run --nproc-per-node "$RANKS"
    -m tools.run_dynamic_text_generation_server --port "$PORT" --micro-batch-size 1
    --inference-rng-tracker --inference-dynamic-batching --inference-max-requests 256
    --inference-dynamic-batching-buffer-size-gb 20
    $(grep -v '^#' "tests/performance_tests/server/model_args/$NAME.args" | envsubst)
env:
  PORT: ${PORT:-5000}
  MEGATRON: ${MEGATRON}
  CHECKPOINT_LOAD_PATH: ${CHECKPOINT_LOAD_PATH}
  RANKS: 1
ready-timeout: 15m

model: ${NAME}
api: completions
no-stream: true
extra-body: {stream: null, temperature: 0.0, ignore_eos: true, stop_token_ids: []}
warmup: 2
rounds: 5
gate: [throughput_tok_per_sec, avg_latency_ms, p50_latency_ms, tpot_ms_per_tok]

cases:
  gpt_583m:
    env: {NAME: gpt_583m, RANKS: 8}
    batch: [1, 8, 32, 128]
    warmup-batch: 8
    repeat-word: hello
    lengths: 512:128
    baseline: ${MEGATRON}/tests/performance_tests/test_cases/gpt/gpt_583m_perf/baseline_values.json
  gpt_16b:
    env: {NAME: gpt_16b}
    batch: [1, 8, 32]
    dataset: &gsm8k ${MEGATRON}/tests/performance_tests/client/data/gsm8k_prompts.jsonl
    no-salt: true
    output-tokens: 256
    baseline: ${MEGATRON}/tests/performance_tests/test_cases/gpt/gpt_16b_perf/baseline_values.json
  hybrid_2b:
    env: {NAME: hybrid_2b}
    batch: [1, 8, 32, 128]
    rounds: 10
    dataset: *gsm8k
    no-salt: true
    output-tokens: 128
    baseline: ${MEGATRON}/tests/performance_tests/test_cases/hybrid/hybrid_2b_perf/baseline_values.json
