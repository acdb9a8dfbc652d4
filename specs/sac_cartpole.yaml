# Discrete SAC on CartPole. For another task: --set env.id=Acrobot-v1
extends: agents/off_policy.yaml

env: {id: CartPole-v1, count: 4}
run: {steps: 100_000, eval_every: 10%}

params:
  algorithm: learners/discrete_sac.yaml
  hidden: [64, 64]
  lr: {type: LinearSchedule, start: 2e-3, end: 1e-4, steps: 100%}
  tau: 0.02
  batch_size: 128
  gamma: 0.99
  n_step: 1
  capacity: 100_000
  warmup_steps: 1000
  updates_per_step: 0.25
