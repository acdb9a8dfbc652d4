# DDPG with HER trains the Fetch arm to push a block to a goal. Requires the extra `robotics`.
extends: agents/her.yaml

env: {id: "gymnasium_robotics:FetchPush-v4", count: 4}
run: {steps: 300_000, eval_every: 10%, eval_episodes: 20}

params:
  algorithm: learners/ddpg.yaml
  hidden: [128, 128, 128]
  lr: {type: LinearSchedule, start: 1.5e-3, end: 2e-4, steps: 100%}
  tau: 0.02
  batch_size: 256
  gamma: 0.95
  n_step: 1
  capacity: 1_000_000
  warmup_steps: 20_000
  updates_per_step: 0.25
  cycle: 200                   # env steps between rounds of updates

components:
  sampler: {idle_weight: 0.05}
  learner:
    noise: 0.2
    explore: {uniform_share: 0.3}
    actor: {action_cost: 0.2}
    critic: {layer_norm: true}

events:
  train: {at: {every: $cycle}}
