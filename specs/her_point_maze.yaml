# SAC with HER rolls a ball through a U-shaped maze. Requires the extra `robotics`.
extends: agents/her.yaml

env: {id: "gymnasium_robotics:PointMaze_UMaze-v3", count: 8}
run: {steps: 100_000, eval_every: 10%, eval_episodes: 20}

params:
  hidden: [64, 64]
  lr: {type: LinearSchedule, start: 2e-3, end: 2e-4, steps: 100%}
  tau: 0.02
  batch_size: 256
  gamma: 0.98
  n_step: 3
  capacity: 1_000_000
  warmup_steps: 5000
  updates_per_step: 0.25

components:
  learner: {temperature: {initial: 0.1}}
