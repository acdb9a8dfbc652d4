# A level that selects a skill every `period` env steps to maximize the env's reward. Bind `action` to the skill space.
# It uses SAC. For discrete skills, bind `algorithm` to learners/dqn.yaml.
extends: level.yaml

params:
  name: manager
  algorithm: ../learners/sac.yaml
  period: 10
  attempts: 1
  capacity: 500_000

components:
  memory:   {type: Replay, capacity: $capacity}
  goals:    {type: TaskGoals, observation: $observation, relative: true, low: -10, high: 10}
  timer:    {type: Timer, period: $period}
  patience: {longest: $period}
  reward:   {type: TaskReward}
  fold:     {rewards: discounted}      # discounts per env step, so that an earlier reward is worth more

state:
  age: int

flows:
  direct(obs):                 # returns the current skill, and selects a new one when the timer expires
    - age, is_due = timer(age)
    - skill, _, _ = act(obs, null, is_due, is_due)
    - return skill
  remember(obs, reward, next_obs):
    - memory.add(obs=obs, reward=reward, next_obs=next_obs, manager=state)
