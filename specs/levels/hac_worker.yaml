# The lowest level of HAC (Levy et al. 2019): sparse rewards, hindsight goals, a bounded critic and no target networks.
extends: level.yaml

params: {algorithm: ../learners/ddpg.yaml, attempts: 10, gamma: 0.98, tau: 1}

components:
  learner:  {bound: $attempts, explore: {uniform_share: 0.2}}
  patience: {until_reached: true}
  spans:    {lookahead: $patience.ticks}
  relabel:  {type: HindsightGoal, goals: $goals}
  reward:   {type: SparseGoalReward, goals: $goals}
