# The lowest level of a hierarchy. manager.yaml extends it for the upper levels.
# The parent spec calls `poll` on each level from the bottom up, and then `act` from the top down.
params:
  name: worker                 # the memory field that stores this level's state
  algorithm: ../learners/td3.yaml
  attempts: 10                 # the maximum number of actions per goal
  hidden: [256, 256]
  lr: 3e-4
  tau: 0.005
  gamma: 0.99
  batch_size: 256
  warmup_steps: 0
  prioritized: false

spaces:
  observation: $env.observation_space
  action: $env.action_space

components:
  memory:   required           # shared by all levels
  goals:    required           # the type of goal that this level receives
  view:     {type: GoalView, input: $observation, goals: $goals}
  learner:  {use: $algorithm, observation: $view.output_space, action: $action, hidden: $hidden, lr: $lr, tau: $tau,
             warmup_steps: $warmup_steps}
  patience: {type: Attempts, goals: $goals, limit: $attempts}
  either:   {type: AnyOf}
  tester:   {type: SubgoalTest}
  spans:    {type: Spans, of: $memory, level: $name, longest: $patience.longest, prioritized: $prioritized,
             beta: {type: LinearSchedule, start: 0.4, end: 1, steps: 100%}}
  relabel:  {type: Chain}
  reward:   {type: DistanceReward, goals: $goals}
  fold:     {type: FoldSpan, gamma: $gamma}

state:
  target: $goals.target_space  # the current goal
  tries: int                   # actions completed for the current goal
  renewed: bool                # whether it received a new goal on this step
  chose: bool                  # whether it selected an action on this step
  choice: $action              # its latest action
  testing: bool                # whether the lower levels must pursue that action without noise

flows:
  poll(obs, tried=true):       # returns whether this level needs a new goal
    - tries, is_finished, reached = patience(tries, tried, obs, target)
    - ended = patience.ended(is_finished)
    - log(goals_reached=reached) if ended
    - needs_goal = patience.due(is_finished)
    - return needs_goal
  # `offer` is the goal from the level above, and `fresh` whether it is new. `due` requests an action; `calm` disables noise.
  act(obs, offer, fresh, due=true, calm=false):
    - view.observe(obs)
    - target = goals.target(obs, offer) if fresh
    - tries = patience.restart() if fresh
    - renewed = either(fresh)
    - chose = either(fresh, due)
    - policy_input = view(obs, target)
    - choice = learner.act(policy_input, calm) if chose
    - testing = tester(calm) if chose
    - return choice, chose, testing
  score(obs, aim, action):     # `score` and `value` evaluate an action under the goal `aim`, for the level above
    - policy_input = view(obs, aim)
    - action_score = learner.score(policy_input, action)
    - return action_score
  value(obs, aim, action):
    - policy_input = view(obs, aim)
    - q = learner.value(policy_input, action)
    - return q
  prepare(drawn):              # turns the sampled spans `drawn` into transitions
    - span = relabel(drawn)
    - rewards, ended = reward(span)
    - batch = fold(span, rewards, ended)
    - policy_input = view(batch.obs, batch.target)
    - next_policy_input = view(batch.next_obs, batch.target)
    - log(reward=batch.reward)
    - return batch, policy_input, next_policy_input
  learn_from(drawn):
    - batch, policy_input, next_policy_input = prepare(drawn)
    - td_error = learner.learn(policy_input, batch.action, batch.reward, batch.discount, next_policy_input, batch.weight)
    - return td_error
  learn():
    - span = spans.sample($batch_size)
    - td_error = learn_from(span)
    - spans.update(span.index, td_error) if $prioritized
