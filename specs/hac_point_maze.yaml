# HAC (Levy et al. 2019) with three levels. It uses the env's goal, but not its reward.
extends: hiro3_point_maze.yaml

params: {algorithm: learners/ddpg.yaml, gamma: 0.98, tau: 0.05}

components:
  subgoals: {bound: 1.5, threshold: 0.3}
  far_goals: {bound: 5, threshold: 0.75}
  worker: {use: levels/hac_worker.yaml, gamma: $gamma, reward: null}
  middle: {use: levels/hac_manager.yaml, gamma: $gamma, reward: null, fold: null}
  top:
    use: levels/hac_manager.yaml
    gamma: $gamma
    attempts: 15
    goals: {threshold: 1.25}
    reward: null
    learner: {noise: 0.3}
