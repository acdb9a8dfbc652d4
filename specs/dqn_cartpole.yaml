# DQN on CartPole. For another task: --set env.id=Acrobot-v1
extends: agents/off_policy.yaml

env: {id: CartPole-v1}
run: {steps: 100_000, eval_every: 10%}

params:
  algorithm: learners/dqn.yaml
  hidden: [128, 128]
  lr: {type: LinearSchedule, start: 1e-3, end: 1e-5, steps: 100%}
  tau: 0.01
  batch_size: 64
  gamma: 0.99
  n_step: 1
  capacity: 100_000
  warmup_steps: 1000
  updates_per_step: 0.5
  prioritized: false
  double: false
  dueling: false

components:
  learner: {double: $double, dueling: $dueling, loss: squared}
