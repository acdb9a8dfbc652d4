# HIRO (Nachum et al. 2018) navigates a point mass through a U-shaped maze.
extends: agents/two_levels.yaml

env: {id: skillwire/PointMaze-v0, count: 16, eval_kwargs: {goal: [0, 16]}}
run: {steps: 400_000, eval_every: 10%, eval_episodes: 20}

params:
  period: 10
  hidden: [64, 64]
  lr: {type: LinearSchedule, start: 2e-3, end: 2e-4, steps: 100%}
  tau: 0.02
  batch_size: 128
  gamma: 0.95
  capacity: 400_000
  warmup_steps: 10_000
  updates_per_step: 0.1

components:
  subgoals: {bound: 5, threshold: 1}
  worker:
    gamma: 0.8
    reward: {scale: 0.2}
    learner: {actor: {saturation_cost: 0.001}}
  top:
    reward: {scale: 0.05}
    learner: {noise: 0.5, critic: {layer_norm: true}, actor: {saturation_cost: 0.001}}

events:
  train_top: {at: {per: 2}}
