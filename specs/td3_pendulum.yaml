# TD3 on pendulum swing-up. For another task: --set env.id=HalfCheetah-v5 --steps 1e6
extends: agents/off_policy.yaml

env: {id: Pendulum-v1}
run: {steps: 30_000, eval_every: 20%}

params:
  algorithm: learners/td3.yaml
  hidden: [64, 64]
  lr: 1e-3
  tau: 0.005
  batch_size: 256
  gamma: 0.99
  n_step: 1
  capacity: 1_000_000
  warmup_steps: 1000
  updates_per_step: 1
