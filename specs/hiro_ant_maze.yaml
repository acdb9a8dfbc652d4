# HIRO (Nachum et al. 2018) navigates the Ant through a U-shaped maze.
extends: agents/two_levels.yaml

env: {id: skillwire/AntMaze-v0, vectorized: true, count: 16, eval_kwargs: {goal: [0, 16]}}
run: {steps: 2_500_000, eval_every: 100_000, eval_episodes: 20, checkpoint_every: 500_000}

params:
  period: 10
  hidden: [128, 128]
  lr: {type: LinearSchedule, start: 1e-3, end: 2e-4, steps: 100%}
  tau: 0.01
  batch_size: 256
  gamma: 0.95
  capacity: 1_000_000
  warmup_steps: 10_000
  updates_per_step: 0.2

components:
  subgoals: {bound: 5, threshold: 2}
  worker:
    view: {drop: [0, 1], goal_gain: 3}
    relabel: {type: RandomGoal, goals: $subgoals}
    reward: {type: ProgressReward, goals: $subgoals, scale: 2}
    learner: {noise: 0.3, critic: {layer_norm: true}, actor: {saturation_cost: 0.001}}
  top:
    gamma: 0.98
    batch_size: 128
    tau: 0.02
    view: {keep: [0, 1]}
    reward: {scale: 0.05}
    relabel: {candidates: 6}
    learner: {critic: {layer_norm: true}, actor: {saturation_cost: 0.001},
              explore: {type: OrnsteinUhlenbeckNoise, action: $subgoals.space, std: 0.25, theta: 0.1}}
