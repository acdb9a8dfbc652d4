# A point mass in an open square, on which a skill-discovery method trains in a minute or two.
extends: skills.yaml

env: {id: skillwire/Point-v0, count: 10, max_episode_steps: 50}
run: {steps: 100_000, eval_every: 20%, eval_episodes: 1}

params:
  hidden: [64, 64]
  lr: 1e-3
  tau: 0.01
  temperature: 0.1
  batch_size: 256
  gamma: 0.9
  n_step: 1
  capacity: 20_000
  warmup_steps: 1000
  updates_per_step: 0.128
  model_lr: 1e-3

modes:
  plan:
    probes:
      planner: {goals: $observation, repeats: 100, radius: 1}
