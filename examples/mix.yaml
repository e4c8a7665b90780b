# Chat, retrieval and agents on one server, each with its own SLO.
#
#   llmdyno run examples/mix.yaml
#   llmdyno run examples/mix.yaml --find-max --concurrency 1,256
url: http://127.0.0.1:8000
command: llmdyno sim --port 8000  # put your server here
concurrency: 8,32
mix:
  chat:
    weight: 6
    lengths: 512~200:128~60
    slo: ttft=300ms,tpot=50ms
  rag:
    weight: 1
    lengths: 4000~1500:64
    shared-prefix: 500
    extra-body: {temperature: 0}
    slo: ttft=2s
  agent:
    weight: 3
    turns: 4-8
    lengths: 300:100
    think-time: 200ms
    slo: e2e=5s
