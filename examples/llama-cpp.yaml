# MODEL=model.gguf llmdyno run examples/llama-cpp.yaml
# Add --vary NP=2,4,8 --concurrency 8 --repeats 1 to choose a slot count.
url: http://127.0.0.1:${PORT:-8080}
command: >
  ${LLAMA_SERVER:-llama-server} --model ${MODEL} --port ${PORT:-8080}
  --parallel ${NP:-4} --ctx-size 8192 --metrics

concurrency: [1, 4]
lengths: 512:128
repeats: 5
relaunch: true

tolerance:
  default: 10%
  ttft: 20%
