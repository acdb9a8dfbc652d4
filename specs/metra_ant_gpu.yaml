# `metra_ant` on a GPU: 2,048 Ants in MuJoCo Warp, and 16 updates on large batches for each step that they take.
extends: metra_ant.yaml

env: {count: 2048, vectorized: true}

run: {device: cuda, steps: 6_144_000, log_every: 204_800, eval_every: 6_144_000, checkpoint_every: 6_144_000}

params:
  hidden: [256, 256]
  batch_size: 2048
  capacity: 2_048_000
  warmup_steps: 20_480
  train_every: 2048
  updates_per_step: 0.0078125  # 16 / 2048
  model_updates: 3
