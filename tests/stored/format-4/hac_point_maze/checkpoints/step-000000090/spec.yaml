version: 1
env:
  id: skillwire/PointMaze-v0
  count: 2
  eval_kwargs:
    goal: [0, 16]
  max_episode_steps: 14
run:
  steps: 90
  eval_every: 0
  eval_episodes: 0
  threads: 1
  log_every: 30
params:
  period: 3
  hidden: [4]
  lr: {type: LinearSchedule, start: 0.002, end: 0.0002, steps: 90}
  tau: 0.05
  batch_size: 8
  gamma: 0.98
  capacity: 100
  warmup_steps: 40
  updates_per_step: 0.2
spaces:
  observation: $env.observation_space
components:
  memory: {type: Replay, capacity: $capacity}
  subgoals: {type: RelativeGoals, observation: $observation, key: observation, dimensions: [0, 1], bound: 1.5, threshold: 0.3}
  worker:
    use:
      params:
        name: worker
        attempts: $parent.period
        hidden: $parent.hidden
        lr: $parent.lr
        tau: $parent.tau
        gamma: $parent.gamma
        batch_size: $parent.batch_size
        warmup_steps: $parent.warmup_steps
        prioritized: false
      spaces:
        observation: $parent.observation
        action: $env.action_space
      components:
        memory: $parent.memory
        goals: $parent.subgoals
        view: {type: GoalView, input: $observation, goals: $goals}
        learner:
          use:
            params:
              hidden: $parent.hidden
              activation: relu
              encoder:
              lr: $parent.lr
              tau: $parent.tau
              warmup_steps: $parent.warmup_steps
              noise: 0.1
              loss: squared
              bound: $parent.attempts
            spaces:
              observation: $parent.view.output_space
              action: $parent.action
            components:
              obs_scaler: {type: ObservationScaler, input: $observation}
              reward_scaler: {type: RewardScaler, bound: $bound}
              actor: {type: DeterministicPolicy, input: $observation, output: $action, hidden: $hidden, activation: $activation, encoder: $encoder, scaler: $obs_scaler, saturation_cost: 0.001}
              critic: {type: QNetwork, input: $observation, action: $action, hidden: $hidden, activation: $activation, encoder: $encoder, scaler: $obs_scaler, ensemble: 1, bound: $bound}
              actor_target: {type: TargetNetwork, of: $actor, tau: $tau}
              target: {type: TargetNetwork, of: $critic, tau: $tau}
              explore: {type: GaussianNoise, action: $action, std: $noise, uniform_share: 0.2}
              warmup: {type: RandomWarmup, action: $action, steps: $warmup_steps}
              smoothing: {type: GaussianNoise, action: $action, std: 0, clip: 0.5}
              delay: {type: EveryFewCalls, period: 1}
              lowest: {type: LowestValue}
              return_range: {type: Chain}
              td_loss: {type: TDLoss, kind: $loss, bound: $bound, clip: $return_range, scaler: $reward_scaler}
              policy_loss: {type: DeterministicPolicyLoss}
              critic_optimizer: {type: Adam, of: $critic, lr: $lr}
              actor_optimizer: {type: Adam, of: $actor, except_for: $encoder, lr: $lr}
            state:
              last_noise: $action
            flows:
              act(obs, greedy=false):
                - greedy_action = actor(obs)
                - noisy_action, last_noise = explore(greedy_action, last_noise, greedy)
                - action = warmup(noisy_action)
                - return action
              mode(obs):
                - action = actor(obs)
                - return action
              score(obs, action):
                - similarity = actor.closeness(obs, action)
                - return similarity
              value(obs, action):
                - scaled_q = critic.lowest(obs, action)
                - q = reward_scaler.restore(scaled_q)
                - return q
              learn(obs, action, reward, discount, next_obs, weight=1, actor_penalty=0):
                - obs_scaler.calibrate(obs)
                - reward_scaler.calibrate(reward)
                - scaled_reward = reward_scaler(reward)
                - next_action = actor_target(next_obs)
                - smoothed_action = smoothing.perturb(next_action)
                - next_q = target(next_obs, smoothed_action)
                - next_value = lowest(next_q)
                - q = critic(obs, action)
                - critic_loss, td_error = td_loss(q, scaled_reward, discount, next_value, weight)
                - critic_optimizer.minimize(critic_loss)
                - is_actor_due = delay()
                - improve(obs, actor_penalty) if is_actor_due
                - return td_error
              improve(obs, penalty):
                - new_action, cost = actor.with_cost(obs)
                - new_q = critic(obs, new_action)
                - actor_loss = policy_loss(new_q, cost)
                - actor_optimizer.minimize(actor_loss, penalty)
                - actor_target.update()
                - target.update()
        patience: {type: Attempts, goals: $goals, limit: $attempts, until_reached: true}
        either: {type: AnyOf}
        tester: {type: SubgoalTest}
        spans: {type: Spans, of: $memory, level: $name, longest: $patience.longest, prioritized: $prioritized, beta: {type: LinearSchedule, start: 0.4, end: 1, steps: 90}, lookahead: $patience.ticks}
        relabel: {type: HindsightGoal, goals: $goals}
        reward: {type: SparseGoalReward, goals: $goals}
        fold: {type: FoldSpan, gamma: $gamma}
      state:
        target: $goals.target_space
        tries: int
        renewed: bool
        chose: bool
        choice: $action
        testing: bool
      flows:
        poll(obs, tried=true):
          - tries, is_finished, reached = patience(tries, tried, obs, target)
          - ended = patience.ended(is_finished)
          - log(goals_reached=reached) if ended
          - needs_goal = patience.due(is_finished)
          - return needs_goal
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
        score(obs, aim, action):
          - policy_input = view(obs, aim)
          - action_score = learner.score(policy_input, action)
          - return action_score
        value(obs, aim, action):
          - policy_input = view(obs, aim)
          - q = learner.value(policy_input, action)
          - return q
        prepare(drawn):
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
  top:
    use:
      params:
        name: top
        attempts: 15
        hidden: $parent.hidden
        lr: $parent.lr
        tau: $parent.tau
        gamma: $parent.gamma
        batch_size: $parent.batch_size
        warmup_steps: $parent.warmup_steps
        prioritized: false
        below: $parent.middle
      spaces:
        observation: $parent.observation
        action: $below.goals.space
      components:
        memory: $parent.memory
        goals: {type: TaskGoals, observation: $parent.observation, threshold: 1.25}
        view: {type: GoalView, input: $observation, goals: $goals}
        learner:
          use:
            params:
              hidden: $parent.hidden
              activation: relu
              encoder:
              lr: $parent.lr
              tau: $parent.tau
              warmup_steps: $parent.warmup_steps
              noise: 0.3
              loss: squared
              bound: $parent.attempts
            spaces:
              observation: $parent.view.output_space
              action: $parent.action
            components:
              obs_scaler: {type: ObservationScaler, input: $observation}
              reward_scaler: {type: RewardScaler, bound: $bound}
              actor: {type: DeterministicPolicy, input: $observation, output: $action, hidden: $hidden, activation: $activation, encoder: $encoder, scaler: $obs_scaler, saturation_cost: 0.001}
              critic: {type: QNetwork, input: $observation, action: $action, hidden: $hidden, activation: $activation, encoder: $encoder, scaler: $obs_scaler, ensemble: 1, bound: $bound, layer_norm: true}
              actor_target: {type: TargetNetwork, of: $actor, tau: $tau}
              target: {type: TargetNetwork, of: $critic, tau: $tau}
              explore: {type: GaussianNoise, action: $action, std: $noise, uniform_share: 0.2}
              warmup: {type: RandomWarmup, action: $action, steps: $warmup_steps}
              smoothing: {type: GaussianNoise, action: $action, std: 0, clip: 0.5}
              delay: {type: EveryFewCalls, period: 1}
              lowest: {type: LowestValue}
              return_range: {type: Chain}
              td_loss: {type: TDLoss, kind: $loss, bound: $bound, clip: $return_range, scaler: $reward_scaler}
              policy_loss: {type: DeterministicPolicyLoss}
              critic_optimizer: {type: Adam, of: $critic, lr: $lr}
              actor_optimizer: {type: Adam, of: $actor, except_for: $encoder, lr: $lr}
            state:
              last_noise: $action
            flows:
              act(obs, greedy=false):
                - greedy_action = actor(obs)
                - noisy_action, last_noise = explore(greedy_action, last_noise, greedy)
                - action = warmup(noisy_action)
                - return action
              mode(obs):
                - action = actor(obs)
                - return action
              score(obs, action):
                - similarity = actor.closeness(obs, action)
                - return similarity
              value(obs, action):
                - scaled_q = critic.lowest(obs, action)
                - q = reward_scaler.restore(scaled_q)
                - return q
              learn(obs, action, reward, discount, next_obs, weight=1, actor_penalty=0):
                - obs_scaler.calibrate(obs)
                - reward_scaler.calibrate(reward)
                - scaled_reward = reward_scaler(reward)
                - next_action = actor_target(next_obs)
                - smoothed_action = smoothing.perturb(next_action)
                - next_q = target(next_obs, smoothed_action)
                - next_value = lowest(next_q)
                - q = critic(obs, action)
                - critic_loss, td_error = td_loss(q, scaled_reward, discount, next_value, weight)
                - critic_optimizer.minimize(critic_loss)
                - is_actor_due = delay()
                - improve(obs, actor_penalty) if is_actor_due
                - return td_error
              improve(obs, penalty):
                - new_action, cost = actor.with_cost(obs)
                - new_q = critic(obs, new_action)
                - actor_loss = policy_loss(new_q, cost)
                - actor_optimizer.minimize(actor_loss, penalty)
                - actor_target.update()
                - target.update()
        patience: {type: Attempts, goals: $goals, limit: $attempts, until_reached: true, longest: $below.patience.ticks}
        either: {type: AnyOf}
        tester: {type: SubgoalTest, rate: 0.3}
        spans: {type: Spans, of: $memory, level: $name, longest: $patience.longest, prioritized: $prioritized, beta: {type: LinearSchedule, start: 0.4, end: 1, steps: 90}, lookahead: $patience.ticks, below: $below.name, below_attempts: $below.attempts}
        relabel: {type: Chain, of: [{type: HindsightAction, goals: $below.goals}, {type: HindsightGoal, goals: $goals}, {type: SubgoalPenalty, penalty: $attempts}]}
        reward: {type: SparseGoalReward, goals: $goals}
        fold: {type: FoldSpan, gamma: $gamma}
      state:
        target: $goals.target_space
        tries: int
        renewed: bool
        chose: bool
        choice: $action
        testing: bool
      flows:
        poll(obs, tried=true):
          - tries, is_finished, reached = patience(tries, tried, obs, target)
          - ended = patience.ended(is_finished)
          - log(goals_reached=reached) if ended
          - needs_goal = patience.due(is_finished)
          - return needs_goal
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
        score(obs, aim, action):
          - policy_input = view(obs, aim)
          - action_score = learner.score(policy_input, action)
          - return action_score
        value(obs, aim, action):
          - policy_input = view(obs, aim)
          - q = learner.value(policy_input, action)
          - return q
        prepare(drawn):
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
  far_goals: {type: RelativeGoals, observation: $observation, key: observation, dimensions: [0, 1], bound: 5, threshold: 0.75}
  middle:
    use:
      params:
        name: middle
        attempts: $parent.period
        hidden: $parent.hidden
        lr: $parent.lr
        tau: $parent.tau
        gamma: $parent.gamma
        batch_size: $parent.batch_size
        warmup_steps: $parent.warmup_steps
        prioritized: false
        below: $parent.worker
      spaces:
        observation: $env.observation_space
        action: $below.goals.space
      components:
        memory: $parent.memory
        goals: $parent.far_goals
        view: {type: GoalView, input: $observation, goals: $goals}
        learner:
          use:
            params:
              hidden: $parent.hidden
              activation: relu
              encoder:
              lr: $parent.lr
              tau: $parent.tau
              warmup_steps: $parent.warmup_steps
              noise: 0.2
              loss: squared
              bound: $parent.attempts
            spaces:
              observation: $parent.view.output_space
              action: $parent.action
            components:
              obs_scaler: {type: ObservationScaler, input: $observation}
              reward_scaler: {type: RewardScaler, bound: $bound}
              actor: {type: DeterministicPolicy, input: $observation, output: $action, hidden: $hidden, activation: $activation, encoder: $encoder, scaler: $obs_scaler, saturation_cost: 0.001}
              critic: {type: QNetwork, input: $observation, action: $action, hidden: $hidden, activation: $activation, encoder: $encoder, scaler: $obs_scaler, ensemble: 1, bound: $bound}
              actor_target: {type: TargetNetwork, of: $actor, tau: $tau}
              target: {type: TargetNetwork, of: $critic, tau: $tau}
              explore: {type: GaussianNoise, action: $action, std: $noise, uniform_share: 0.2}
              warmup: {type: RandomWarmup, action: $action, steps: $warmup_steps}
              smoothing: {type: GaussianNoise, action: $action, std: 0, clip: 0.5}
              delay: {type: EveryFewCalls, period: 1}
              lowest: {type: LowestValue}
              return_range: {type: Chain}
              td_loss: {type: TDLoss, kind: $loss, bound: $bound, clip: $return_range, scaler: $reward_scaler}
              policy_loss: {type: DeterministicPolicyLoss}
              critic_optimizer: {type: Adam, of: $critic, lr: $lr}
              actor_optimizer: {type: Adam, of: $actor, except_for: $encoder, lr: $lr}
            state:
              last_noise: $action
            flows:
              act(obs, greedy=false):
                - greedy_action = actor(obs)
                - noisy_action, last_noise = explore(greedy_action, last_noise, greedy)
                - action = warmup(noisy_action)
                - return action
              mode(obs):
                - action = actor(obs)
                - return action
              score(obs, action):
                - similarity = actor.closeness(obs, action)
                - return similarity
              value(obs, action):
                - scaled_q = critic.lowest(obs, action)
                - q = reward_scaler.restore(scaled_q)
                - return q
              learn(obs, action, reward, discount, next_obs, weight=1, actor_penalty=0):
                - obs_scaler.calibrate(obs)
                - reward_scaler.calibrate(reward)
                - scaled_reward = reward_scaler(reward)
                - next_action = actor_target(next_obs)
                - smoothed_action = smoothing.perturb(next_action)
                - next_q = target(next_obs, smoothed_action)
                - next_value = lowest(next_q)
                - q = critic(obs, action)
                - critic_loss, td_error = td_loss(q, scaled_reward, discount, next_value, weight)
                - critic_optimizer.minimize(critic_loss)
                - is_actor_due = delay()
                - improve(obs, actor_penalty) if is_actor_due
                - return td_error
              improve(obs, penalty):
                - new_action, cost = actor.with_cost(obs)
                - new_q = critic(obs, new_action)
                - actor_loss = policy_loss(new_q, cost)
                - actor_optimizer.minimize(actor_loss, penalty)
                - actor_target.update()
                - target.update()
        patience: {type: Attempts, goals: $goals, limit: $attempts, until_reached: true, longest: $below.patience.ticks}
        either: {type: AnyOf}
        tester: {type: SubgoalTest, rate: 0.3}
        spans: {type: Spans, of: $memory, level: $name, longest: $patience.longest, prioritized: $prioritized, beta: {type: LinearSchedule, start: 0.4, end: 1, steps: 90}, lookahead: $patience.ticks, below: $below.name, below_attempts: $below.attempts}
        relabel: {type: Chain, of: [{type: HindsightAction, goals: $below.goals}, {type: HindsightGoal, goals: $goals}, {type: SubgoalPenalty, penalty: $attempts}]}
        reward: {type: SparseGoalReward, goals: $goals}
        fold: {type: FoldSpan, gamma: $gamma}
      state:
        target: $goals.target_space
        tries: int
        renewed: bool
        chose: bool
        choice: $action
        testing: bool
      flows:
        poll(obs, tried=true):
          - tries, is_finished, reached = patience(tries, tried, obs, target)
          - ended = patience.ended(is_finished)
          - log(goals_reached=reached) if ended
          - needs_goal = patience.due(is_finished)
          - return needs_goal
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
        score(obs, aim, action):
          - policy_input = view(obs, aim)
          - action_score = learner.score(policy_input, action)
          - return action_score
        value(obs, aim, action):
          - policy_input = view(obs, aim)
          - q = learner.value(policy_input, action)
          - return q
        prepare(drawn):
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
events:
  choose:
    at: act
    do:
      - worker_done = worker.poll(obs)
      - middle_done = middle.poll(obs, worker_done)
      - top_done = top.poll(obs, middle_done)
      - far_goal, is_far_new, is_far_test = top.act(obs, null, top_done, middle_done)
      - near_goal, is_near_new, is_near_test = middle.act(obs, far_goal, is_far_new, worker_done, is_far_test)
      - action, _, _ = worker.act(obs, near_goal, is_near_new, calm=is_near_test)
      - return action
  remember:
    at: step
    do:
      - memory.add(obs=obs, reward=reward, next_obs=next_obs, worker=worker.state, middle=middle.state, top=top.state)
  train_worker:
    at: {after: $warmup_steps, rate: $updates_per_step}
    do:
      - worker.learn()
  train_top:
    at: {after: $warmup_steps, rate: $updates_per_step, per: 2}
    do:
      - top.learn()
  train_middle:
    at: {after: $warmup_steps, rate: $updates_per_step, per: 2}
    do:
      - middle.learn()
modes:
  watch:
    events: [choose]
    probes:
      subgoals: {type: SubgoalPaths, levels: [worker, middle]}
