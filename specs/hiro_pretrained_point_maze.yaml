# HIRO in two phases: the worker is pretrained on uniformly sampled goals, and is then frozen while the manager trains.
extends: hiro_point_maze.yaml

params: {pretrain_steps: 15%}

components:
  top: {warmup_steps: $pretrain_steps}

phases:
  pretrain: {steps: $pretrain_steps, events: [choose, remember, train_worker]}
  task: {frozen: [worker]}
