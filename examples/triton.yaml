# MODEL_REPOSITORY=/models MODEL=vllm_model llmdyno run examples/triton.yaml
url: http://127.0.0.1:${PORT:-8000}
command: >
  tritonserver --model-repository ${MODEL_REPOSITORY}
  --http-port ${PORT:-8000} --metrics-port ${METRICS_PORT:-8002} --allow-grpc false
api: triton
model: ${MODEL}
metrics-url: http://127.0.0.1:${METRICS_PORT:-8002}/metrics

concurrency: [1, 16, 64]
lengths: 1024:256
repeats: 5
