# MODEL=Qwen/Qwen3-8B llmdyno run examples/vllm-docker.yaml
url: http://127.0.0.1:${PORT:-8000}
command: >
  docker run --rm --name llmdyno-vllm --gpus all --ipc host
  --publish 127.0.0.1:${PORT:-8000}:8000 --env HF_TOKEN
  --volume ${HOME}/.cache/huggingface:/root/.cache/huggingface
  vllm/vllm-openai:${VLLM_TAG:-latest} ${MODEL}
# A container is no child of llmdyno's, so a signal would not reach it.
stop-command: docker stop llmdyno-vllm

concurrency: [1, 16, 64]
lengths: 1024:256
repeats: 5
