# Convolutional DQN catches a falling ball, from 32x32 image observations.
extends: agents/frames.yaml

env: {id: skillwire/Catch-v0, count: 16}
run: {steps: 100_000, eval_every: 10%, eval_episodes: 100}

params:
  algorithm: learners/dqn.yaml
  frames: 2
  hidden: []
  lr: {type: LinearSchedule, start: 1e-3, end: 1e-4, steps: 100%}
  tau: 0.02
  batch_size: 32
  gamma: 0.95
  n_step: 3
  capacity: 100_000
  warmup_steps: 2000
  updates_per_step: 0.125

components:
  learner: {double: true, dueling: true}
