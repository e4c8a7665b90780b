# In a job on one GPU node: MODEL=Qwen/Qwen3-8B llmdyno run examples/vllm-slurm.yaml
url: http://127.0.0.1:${PORT:-8000}
command: >
  srun --job-name llmdyno-vllm --nodes 1 --ntasks 1 --overlap
  vllm serve ${MODEL} --port ${PORT:-8000} --tensor-parallel-size ${TP:-1}
# A step is no child of llmdyno's. This cancels that step, and leaves the job.
stop-command: >
  squeue --steps --job "$SLURM_JOB_ID" --noheader --format '%i %j' |
  awk '$2 == "llmdyno-vllm" {print $1}' | xargs -r scancel

concurrency: [1, 16, 64]
lengths: 1024:256
repeats: 5
