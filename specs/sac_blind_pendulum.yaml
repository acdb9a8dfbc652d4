# Recurrent SAC on pendulum swing-up with the velocity hidden. For DDPG: --set params.algorithm=learners/ddpg.yaml
extends: agents/recurrent.yaml

env: {id: skillwire/BlindPendulum-v0, count: 4}
run: {steps: 60_000, eval_every: 10%}

params:
  hidden: [64, 64]
  cell_size: 32
  lr: {type: LinearSchedule, start: 3e-3, end: 3e-4, steps: 100%}
  tau: 0.02
  batch_size: 32
  gamma: 0.98
  n_step: 2
  capacity: 200_000
  warmup_steps: 1000
  updates_per_step: 0.25
