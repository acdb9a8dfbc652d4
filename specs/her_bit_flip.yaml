# DQN with HER flips 20 bits to match a goal. To disable relabeling: --set params.relabel_share=0
extends: agents/her.yaml

env: {id: skillwire/BitFlip-v0, kwargs: {bits: 20}, count: 16}
run: {steps: 200_000, eval_every: 10%, eval_episodes: 100}

params:
  algorithm: learners/dqn.yaml
  hidden: [256]
  lr: {type: LinearSchedule, start: 2e-3, end: 2e-4, steps: 100%}
  tau: 0.02
  batch_size: 128
  gamma: 0.95
  n_step: 1
  capacity: 1_000_000
  warmup_steps: 2000
  updates_per_step: 0.0625

components:
  learner: {double: true, dueling: true, loss: squared}
